//! What earlier releases stored opens whole. `stored/README.md` says how the files were made.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use restride_files::safetensors::{Archive, Reader};
use restride_tensor::dtype::{DType, Kind};
use restride_tensor::layout::LayoutOps;
use restride_tensor::{DynTensor, Result, dequantize};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

/// Each release, with the number of types in its serde files and in its safetensors file.
const RELEASES: [(&str, usize, usize); 2] = [("f37a06e", 23, 19), ("1f6566f", 24, 20)];

type Tensors = BTreeMap<String, DynTensor>;

#[derive(Deserialize)]
struct Elements {
    hex: String,
    values: Vec<Box<RawValue>>,
}

#[derive(Deserialize)]
struct Dequantized {
    dtype: String,
    block: Option<Vec<usize>>,
    values: Vec<Box<RawValue>>,
}

fn stored(folder: &str, file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored").join(folder).join(file)
}

fn read_json<T: DeserializeOwned>(path: PathBuf) -> T {
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

/// Parses with the standard library, as `serde_json` can be off in the last bit.
fn numbers(values: &[Box<RawValue>]) -> Vec<f64> {
    values.iter().map(|value| value.get().parse().unwrap()).collect()
}

/// The numbers in a tensor. A complex or float4 element holds two.
fn values_of(tensor: DynTensor) -> Result<Vec<f64>> {
    match tensor.dtype() {
        DType::Complex64 => tensor.reinterpret(DType::F32)?.to_vec_as(),
        DType::Complex128 => tensor.reinterpret(DType::F64)?.to_vec_as(),
        dtype if dtype.kind() == Kind::Float4 => {
            dequantize(&tensor, &DynTensor::ones([1, 1], DType::F32)?, DType::F32, None)?
                .to_vec_as()
        }
        _ => tensor.to_vec_as(),
    }
}

fn check(mut tensors: Tensors, types: usize) -> Result<()> {
    let scalar = tensors.remove("scalar").unwrap();
    assert_eq!((scalar.dtype(), scalar.rank(), scalar.item::<i16>()?), (DType::I16, 0, -7));
    let empty = tensors.remove("empty").unwrap();
    assert_eq!((empty.dtype(), empty.shape()), (DType::F32, &[0, 3][..]));

    assert_eq!(tensors.len(), types);
    let expected: BTreeMap<String, Elements> = read_json(stored("", "elements.json"));
    for (name, tensor) in tensors {
        assert_eq!((tensor.dtype().name(), tensor.shape()), (&name[..], &[2, 3][..]));
        let bytes = tensor.clone().reinterpret(DType::U8)?.to_vec_as::<u8>()?;
        let hex = String::from_iter(bytes.iter().map(|byte| format!("{byte:02x}")));
        assert_eq!(hex, expected[&name].hex, "{name}");
        assert_eq!(values_of(tensor)?, numbers(&expected[&name].values), "{name}");
    }
    Ok(())
}

#[test]
fn serde_version_1_opens() -> Result<()> {
    for (release, types, _) in RELEASES {
        check(read_json(stored(release, "serde.json")), types)?;
        let bytes = std::fs::read(stored(release, "serde.postcard")).unwrap();
        check(postcard::from_bytes(&bytes).unwrap(), types)?;
    }
    Ok(())
}

#[test]
fn safetensors_are_read_and_mapped() -> Result<()> {
    for (release, _, types) in RELEASES {
        let path = stored(release, "types.safetensors");
        let metadata = BTreeMap::from([("note".into(), "größe \"1\"".into())]);
        let reader = Reader::open(&path)?;
        assert_eq!(reader.shards().next().unwrap().1, &metadata);
        let read = reader.iter().map(|(name, _)| Ok((name.into(), reader.read(name)?)));
        check(read.collect::<Result<_>>()?, types)?;

        // SAFETY: B1, as nothing writes the committed files.
        let archive = unsafe { Archive::open(&path) }?;
        assert_eq!(archive.metadata(), &metadata);
        check(archive.iter().map(|(name, tensor)| (name.into(), tensor.clone())).collect(), types)?;
    }
    Ok(())
}

#[test]
fn quantised_values_keep_their_meaning() -> Result<()> {
    let reader = Reader::open(stored("1f6566f", "quantized.safetensors"))?;
    let cases: BTreeMap<String, Dequantized> = read_json(stored("1f6566f", "dequantized.json"));
    assert_eq!(cases.len(), 24);
    for (name, case) in cases {
        let values = reader.read(&name)?.reinterpret(case.dtype.parse()?)?;
        let scales = reader.read(&format!("{name} scales"))?;
        let back = dequantize(&values, &scales, DType::F32, case.block.as_deref())?;
        assert_eq!(back.shape(), [3, 6], "{name}");
        assert_eq!(back.to_vec_as::<f64>()?, numbers(&case.values), "{name}");
    }
    Ok(())
}
