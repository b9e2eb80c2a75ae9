//! Converting models. The Python tests check the results against the libraries that load them.

use std::ops::ControlFlow::{Break, Continue};
use std::path::{Path, PathBuf};

use restride_files::model::{Format, Model, Options, Summary};
use restride_files::safetensors::{Reader, Writer};
use restride_files::tensor::dtype::DType::{self, *};
use restride_files::tensor::{self, Tensor};
use serde_json::{Value, json};

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    fn save(&self, name: &str, tensors: &[(&str, &Tensor<f32>, DType)]) -> Result {
        let mut writer = Writer::new();
        tensors.iter().for_each(|&(name, tensor, dtype)| writer.insert(name, tensor.view(), dtype));
        std::fs::create_dir_all(self.path(name).with_file_name(""))?;
        Ok(writer.save(self.path(name))?)
    }

    fn load(&self, name: &str) -> Result<Vec<(String, DType, Vec<f32>)>> {
        let model = Reader::open_model(self.path(name))?;
        model
            .iter()
            .map(|(name, info)| Ok((name.into(), info.dtype(), model.read(name)?.to_vec_as()?)))
            .collect()
    }

    fn convert(
        &self,
        from: &str,
        to: &str,
        set: impl FnOnce(&mut Options),
    ) -> tensor::Result<Summary> {
        let mut options = Options::default();
        set(&mut options);
        Model::open(self.path(from))?.convert(self.path(to), &options, &mut |_, _| Continue(()))
    }

    /// The error of a conversion, which must have left nothing behind.
    fn refusal(&self, from: &str, to: &str, set: impl FnOnce(&mut Options)) -> String {
        let count = || self.0.path().read_dir().unwrap().count();
        let before = count();
        let error = self.convert(from, to, set).unwrap_err();
        assert_eq!(count(), before, "{error}");
        error.to_string()
    }
}

fn to(dtype: DType) -> impl Fn(&mut Options) {
    move |options| options.dtype = Some(dtype)
}

fn quantized(format: Format) -> impl Fn(&mut Options) {
    move |options| options.quantize = Some(format)
}

#[track_caller]
fn assert_says(message: String, words: &str) {
    assert!(message.contains(words), "{message}");
}

#[test]
fn a_file_is_converted_whole_or_not_at_all() -> Result {
    let folder = Folder::new();
    let matrix = &Tensor::from_nested([[1.0f32, 2.0, 1e5], [4.0, 5.0, f32::INFINITY]])?;
    folder.save(
        "in",
        &[("a.fc.weight", matrix, F32), ("embed.weight", matrix, F32), ("ids", matrix, I64)],
    )?;
    let before = std::fs::read(folder.path("in"))?;

    assert_says(folder.refusal("in", "in", to(Bf16)), "would replace the input");
    assert_says(
        folder.refusal("in", "out", to(F16)),
        "a.fc.weight has the value 1e5, which float16",
    );
    assert_says(folder.refusal("in", "out", to(I8)), "not int8");
    assert_says(
        folder.refusal("in", "out", |all| all.transpose.push("no".into())),
        "matches no matrix",
    );
    assert_says(
        folder.refusal("in", "out", quantized(Format::Int8)),
        "a.fc.weight: the value at index [1, 2]",
    );
    assert_says(
        folder.refusal("in", "out", quantized(Format::Nvfp4)),
        "3 columns, and nvfp4 needs a multiple of 16",
    );
    assert_eq!(std::fs::read(folder.path("in"))?, before);

    let summary = folder.convert("in", "out", |options| {
        options.dtype = Some(Bf16);
        options.transpose.push("*.fc".into());
        options.keep.push("embed*".into());
    })?;
    let found = Vec::from_iter(
        folder.load("out")?.into_iter().map(|(_, dtype, values)| (dtype, values[1])),
    );
    assert_eq!(found, [(Bf16, 4.0), (F32, 2.0), (I64, 2.0)]);
    // 100,000 becomes 99,840.
    let (name, error) = summary.largest_error.unwrap();
    assert!(name == "a.fc.weight" && (error - 160.0 / 1e5).abs() < 1e-9, "{name}: {error}");
    Ok(())
}

#[test]
#[cfg_attr(miri, ignore = "too large to interpret")]
fn a_folder_is_quantised_and_comes_back() -> Result {
    let folder = Folder::new();
    // Several slabs, of rows that differ in size.
    let value =
        |at: &[usize]| ((at[0] * 31 + at[1] * 7) % 23) as f32 * (1 + at[0] / 100) as f32 - 9.0;
    let matrix = &Tensor::from_fn([1500, 96], value)?;
    folder.save("in/a", &[("l.q_proj.weight", matrix, Bf16), ("l.q_proj.bias", matrix, F32)])?;
    folder.save("in/b", &[("l.up_proj.weight", matrix, Bf16), ("lm_head.weight", matrix, Bf16)])?;
    let index = json!({"weight_map": {"l.q_proj.weight": "a", "l.up_proj.weight": "b"}, "metadata": {"n": 1}});
    let config =
        r#"{"limit": [-Infinity, NaN, "NaN \" NaN"], "text_config": {"torch_dtype": "bfloat16"}}"#;
    for (name, text) in [
        ("model.safetensors.index.json", &index.to_string()[..]),
        ("config.json", config),
        ("vocab.txt", "word"),
        ("old.bin", ""),
    ] {
        std::fs::write(folder.path("in").join(name), text)?;
    }
    let read = |name: &str| std::fs::read_to_string(folder.path(name)).unwrap();

    for (&format, most_error) in Format::ALL.iter().zip([0.03, 0.03, 0.005, 0.1, 0.12, 0.2]) {
        let name = format.name();
        let summary = folder.convert("in", name, quantized(format))?;
        assert_eq!((summary.quantized, &summary.left_out[..]), (2, &["old.bin".into()][..]));
        let index: Value =
            serde_json::from_str(&read(&format!("{name}/model.safetensors.index.json")))?;
        assert_eq!(index["weight_map"]["l.up_proj.weight_scale"], "b");
        assert_eq!(index["metadata"], json!({"n": 1, "total_size": summary.bytes_after}));
        assert_eq!(
            Reader::open_model(folder.path(name))?.get("l.q_proj.bias").unwrap().dtype(),
            F32
        );

        let back = &format!("{name} back");
        std::fs::create_dir(folder.path(back))?;
        assert_eq!(folder.convert(name, back, to(F32))?.dequantized, 2);
        let [old, new] = [folder.load("in")?, folder.load(back)?];
        let squares = |values: Vec<f32>| values.iter().map(|&x| f64::from(x * x)).sum::<f64>();
        let errors = old[1].2.iter().zip(&new[1].2).map(|(old, new)| old - new).collect();
        let error = (squares(errors) / squares(old[1].2.clone())).sqrt();
        assert!(
            error < most_error && (error - summary.largest_error.unwrap().1).abs() < 1e-6,
            "{name}: {error}"
        );
        assert!(old[3].2 == new[3].2 && read(&format!("{back}/vocab.txt")) == "word");
        let config = read(&format!("{back}/config.json"));
        assert!(
            config.contains(r#"[-Infinity, NaN, "NaN \" NaN"]"#)
                && !config.contains("quant")
                && !config.contains("bfloat16"),
            "{config}"
        );
    }
    assert_says(folder.refusal("in", "fp8", to(F32)), "not empty");
    assert_says(folder.refusal("in", "in", to(F32)), "not empty");

    let mut options = Options::default();
    options.dtype = Some(F32);
    let at_the_end = &mut |done, total| if done < total { Continue(()) } else { Break(()) };
    assert!(
        Model::open(folder.path("in"))?
            .convert(folder.path("new/stopped"), &options, at_the_end)
            .is_err()
    );
    assert!(!folder.path("new").exists());
    std::fs::write(folder.path("in/config.json"), "{,")?;
    assert_says(folder.refusal("in", "out", to(F32)), "config.json: it is no JSON object");
    Ok(())
}

#[test]
fn what_is_not_plainly_a_linear_layer_is_left_or_asked_about() -> Result {
    let folder = Folder::new();
    let matrix = &Tensor::<f32>::ones([2, 32])?;
    let stack = &Tensor::<f32>::ones([2, 2, 32])?;
    std::fs::write(
        folder.path("config.json"),
        r#"{"model_type": "gpt2", "tie_word_embeddings": true}"#,
    )?;
    for (name, tensor, by_default, if_named) in [
        ("mlp.gate.weight", matrix, None, Some("a router")),
        ("embed_tokens.weight", matrix, None, Some("an embedding")),
        ("lm_head.weight", matrix, None, Some("a tied head")),
        ("mlp.c_fc.weight", matrix, Some("a Conv1D"), Some("a Conv1D")),
        ("mlp.experts.down_proj", stack, Some("a stack of experts"), Some("a stack of experts")),
        ("mystery.weight", matrix, Some("--only"), None),
    ] {
        folder.save("in", &[(name, tensor, F32), ("o_proj.weight", matrix, F32)])?;
        for (only, refusal) in [(vec![], by_default), (vec![name.to_owned()], if_named)] {
            let set = |options: &mut Options| {
                (options.quantize, options.only) = (Some(Format::Int4), only)
            };
            match refusal {
                Some(words) => assert_says(folder.refusal("in", "out", set), words),
                None => assert_eq!(folder.convert("in", "out", set)?.quantized, 1),
            }
        }
    }
    Ok(())
}

#[test]
fn other_checkpoints_are_read_or_refused_by_name() -> Result {
    let folder = Folder::new();
    let ones = &Tensor::<f32>::ones([192, 2])?;
    let with = |values, name, shape: &[usize]| {
        let scales = Tensor::from_fn(shape, |at| 2.0 + at.first().map_or(0.0, |&row| row as f32))?;
        folder.save("in", &[("p.weight", ones, values), (name, &scales, F32)])
    };
    let row_100 = |block| -> Result<f32> {
        folder.convert("in", "out", |options| {
            (options.dtype, options.input_block) = (Some(F32), block)
        })?;
        Ok(folder
            .load("out")?
            .pop()
            .filter(|last| last.0 == "p.weight")
            .expect("the scales went")
            .2[200])
    };
    for (shape, expected) in
        [(&[][..], 2.0), (&[1], 2.0), (&[192], 102.0), (&[192, 1], 102.0), (&[3, 1], 3.0)]
    {
        with(F8E4M3Fn, "p.weight_scale", shape)?;
        assert_eq!(row_100(None)?, expected, "{shape:?}");
    }
    with(F8E4M3Fn, "p.bias", &[1])?;
    assert_eq!(row_100(None)?, 1.0);
    for (values, name, words) in [
        (F8E4M3Fn, "p.scale_weight", "p.scale_weight"),
        (F8E4M3Fn, "p.scale", "may be scaled by p.scale"),
        (I8, "p.SCB", "p.weight of int8"),
        (U8, "p.weight_scale", "p.weight of uint8"),
        (F32, "p.weight._scale", "p.weight._scale"),
        (F32, "p.weight_zero_point", "p.weight_zero_point"),
    ] {
        with(values, name, &[])?;
        assert_says(folder.refusal("in", "out", to(F32)), words);
    }

    with(F8E4M3Fn, "p.weight_scale_inv", &[2, 1])?;
    assert_says(folder.refusal("in", "out", to(F32)), "p.weight has scales of shape [2, 1]");
    assert_eq!(row_100(Some([96, 2]))?, 3.0);
    let state = |quantization| {
        std::fs::write(
            folder.path("config.json"),
            json!({"quantization_config": quantization}).to_string(),
        )
    };
    state(json!({"quant_method": "fp8", "weight_block_size": [128, 128]}))?;
    assert_eq!(row_100(None)?, 2.0);
    assert_says(row_100(Some([64, 2])).unwrap_err().to_string(), "64x2 fits no weight");
    with(I8, "p.weight_scale", &[1])?;
    state(json!({"config_groups": {"all": {"weights": {"symmetric": false}}}}))?;
    assert_says(folder.refusal("in", "out", to(F32)), "p.weight has no zero points");
    with(F8E4M3Fn, "p.bias", &[1])?;
    assert_says(folder.refusal("in", "out", to(F32)), "its scales are missing");
    state(json!({"quant_method": "awq"}))?;
    assert_says(folder.refusal("in", "out", to(F32)), "awq");
    Ok(())
}

#[test]
fn only_the_scales_of_a_quantisation_go_with_it() -> Result {
    let folder = Folder::new();
    let ones = &Tensor::<f32>::ones([1, 1])?;
    let names = ["a.p.input_scale", "a.p.weight_scale", "a.q_scale", "output_scale", "padding_idx"];
    folder.save(
        "in/model.safetensors",
        &[&names.map(|name| (name, ones, F32))[..], &[("a.p.weight", ones, I8)]].concat(),
    )?;
    std::fs::write(
        folder.path("in/config.json"),
        r#"{"decoder": {"model_type": "x", "dtype": "float32"}}"#,
    )?;
    assert_says(folder.refusal("in/model.safetensors", "in/config.json", to(F16)), "would replace");
    folder.convert("in", "out", to(F16))?;
    let left = Vec::from_iter(folder.load("out")?.into_iter().map(|tensor| tensor.0));
    assert_eq!(left, ["a.p.weight", "a.q_scale", "output_scale", "padding_idx"]);
    assert!(!std::fs::read_to_string(folder.path("out/config.json"))?.contains("float32"));
    Ok(())
}

#[test]
fn a_stored_model_that_the_last_release_quantised_keeps_its_values() -> Result {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored/1f6566f");
    let folder = Folder::new();
    std::fs::write(folder.path("in"), std::fs::read(stored.join("converted.safetensors"))?)?;
    folder.convert("in", "out", to(F32))?;

    let cases: Value = serde_json::from_slice(&std::fs::read(stored.join("dequantized.json"))?)?;
    let expected = serde_json::from_value(cases["float8_e4m3fn float32 (2, 4)"]["values"].clone())?;
    assert_eq!(folder.load("out")?, [("w.weight".into(), F32, expected)]);
    Ok(())
}
