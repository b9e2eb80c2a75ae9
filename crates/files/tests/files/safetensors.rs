//! Reading safetensors files safely, and what a save does to the file that it replaces.

use std::collections::BTreeMap;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use restride_files::safetensors::{Archive, Cancel, Draft, Reader, Writer};
use restride_tensor::dtype::DType;
use restride_tensor::layout::{LayoutOps, RepeatOps};
use restride_tensor::view::View;
use restride_tensor::{DynTensor, Error, Result, Tensor, TensorOps};

fn save(path: impl AsRef<Path>, name: &str, value: u8) -> Result<()> {
    let tensor = Tensor::full([4], value)?;
    let mut writer = Writer::new();
    writer.insert(name, tensor.view(), DType::U8);
    writer.save(path)
}

fn first(reader: &Reader, name: &str) -> Result<u8> {
    Ok(reader.read(name)?.to_vec_as::<u8>()?[0])
}

fn kind<T: std::fmt::Debug>(result: Result<T>) -> ErrorKind {
    match result {
        Err(Error::File { cause, .. }) => cause.kind(),
        other => panic!("expected a file's error, got {other:?}"),
    }
}

#[test]
#[cfg_attr(miri, ignore = "too large")]
fn threads_read_every_piece_to_its_place() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    let lengths = BTreeMap::from([("a", 5_000_001), ("b", 0), ("c", 3), ("d", 1_500_000)]);
    let counting = |len: u32| Vec::from_iter(len..2 * len);
    let declared = lengths.iter().map(|(&name, &len)| (name, [len as usize])).collect::<Vec<_>>();
    let declared = declared.iter().map(|(name, shape)| (*name, &shape[..], DType::U32));
    let mut draft = Draft::create(&path, declared, &BTreeMap::new())?;
    for (name, &len) in &lengths {
        draft.write(name, &Tensor::from_vec(counting(len), [len as usize])?)?;
    }
    draft.finish()?;

    let names = ["d", "a", "b", "c"];
    let tensors = Reader::open(&path)?.read_many(&names, 3, &mut Cancel::never())?;
    fs::write(&path, "").unwrap();
    for (name, tensor) in names.into_iter().zip(tensors) {
        assert!(tensor.is_writable(), "{name}");
        assert!(tensor.to_vec_as::<u32>()? == counting(lengths[name]), "{name}");
    }
    Ok(())
}

#[test]
fn a_file_that_changes_is_an_error() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    save(&path, "w", 2)?;
    let other = fs::read(&path).unwrap();
    for contents in [&other[..], &other[..other.len() - 1], &[]] {
        save(&path, "w", 1)?;
        let reader = Reader::open(&path)?;
        assert_eq!(first(&reader, "w")?, 1);
        fs::write(&path, contents).unwrap();
        assert!(first(&reader, "w").unwrap_err().to_string().contains("has changed"));
    }
    Ok(())
}

#[test]
fn a_folder_opens_through_its_index() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    assert_eq!(kind(Reader::open_model(folder)), ErrorKind::NotFound);
    assert_eq!(kind(Reader::open(folder)), ErrorKind::IsADirectory);
    assert_eq!(kind(save(folder, "a", 1)), ErrorKind::IsADirectory);
    save(folder.join("1.safetensors"), "a", 1)?;
    save(folder.join("2.safetensors"), "b", 2)?;
    assert!(Reader::open_model(folder).unwrap_err().to_string().contains("has both"));

    let index = r#"{"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}}"#;
    fs::write(folder.join("unet.safetensors.index.json"), index).unwrap();
    let reader = Reader::open_model(folder)?;
    assert_eq!([first(&reader, "a")?, first(&reader, "b")?], [1, 2]);
    assert_eq!(reader.get("b").unwrap().shard(), 1);
    assert!(first(&reader, "c").unwrap_err().to_string().contains("no tensor is called c"));
    drop(reader);

    save(folder.join("2.safetensors"), "a", 2)?;
    assert!(Reader::open_model(folder).unwrap_err().to_string().contains("a is in two shards"));
    Ok(())
}

#[test]
fn a_cancelled_save_leaves_the_old_file() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model");
    save(&path, "old", 1)?;
    let tensor = Tensor::scalar(2u8);
    let draft = Draft::create(&path, [("new", tensor.shape(), DType::U8)], &BTreeMap::new())?;
    let result = draft.finish_with([("new", tensor.as_dyn())], &mut Cancel::when(&mut || true));
    assert_eq!(kind(result), ErrorKind::Interrupted);
    assert_eq!(first(&Reader::open(&path)?, "old")?, 1);
    // Windows lists a deleted file until it is closed, which happens in the background.
    assert!(cfg!(windows) || fs::read_dir(&folder).unwrap().count() == 1);
    Ok(())
}

#[test]
#[cfg(unix)]
fn a_save_follows_links_and_keeps_the_mode() -> Result<()> {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let folder = tempfile::tempdir().unwrap();
    let link = folder.path().join("link");
    let file = folder.path().join("file");
    symlink("file", &link).unwrap();
    save(&link, "w", 0)?;
    for (value, mode) in [(1, 0o600), (2, 0o666), (3, 0o440)] {
        fs::set_permissions(&file, PermissionsExt::from_mode(mode)).unwrap();
        save(&link, "w", value)?;
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, mode);
        assert_eq!(first(&Reader::open(&file)?, "w")?, value);
    }
    assert!(link.is_symlink());
    Ok(())
}

#[test]
fn safetensors_outlive_their_archive_and_need_no_alignment() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    // SAFETY: the file is ours, and is changed only while nothing maps it.
    let open = || unsafe { Archive::open(&path) };
    let mut writer = Writer::new();
    writer.insert(
        "w",
        View::new(&[1u8, 2, 3], [3, 1])?.broadcast_to([3, 2])?.transpose(),
        DType::F32,
    );
    writer.insert_metadata("format", "pt");
    writer.save(&path)?;
    assert_eq!(open()?.metadata()["format"], "pt");

    // One more byte of header moves the floats to an odd address.
    let mut bytes = std::fs::read(&path).unwrap();
    bytes.insert(bytes.len() - 24, b' ');
    bytes[0] += 1;
    std::fs::write(&path, &bytes).unwrap();
    let tensor = open()?.get("w").unwrap().clone();
    assert!(!tensor.is_writable() && tensor.base_ptr().unwrap().addr() % 2 == 1);
    assert_eq!(tensor.transpose().cast::<i16>()?.to_vec()?, [1, 1, 2, 2, 3, 3]);

    for len in [0, 7, 20, bytes.len() - 1] {
        std::fs::write(&path, &bytes[..len]).unwrap();
        assert!(open().unwrap_err().to_string().contains("model.safetensors"));
    }
    Ok(())
}

#[test]
fn float4_counts_values_and_an_unknown_type_is_refused_alone() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let header = r#"{"a":{"dtype":"F4","shape":[1,4],"data_offsets":[0,2]},
        "b":{"dtype":"F6_E2M3","shape":[4],"data_offsets":[2,5]}}"#;
    let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &[1, 2, 3, 4, 5]];
    std::fs::write(&path, file.concat()).unwrap();
    // SAFETY: the file is ours, and is only ever replaced.
    let open = || unsafe { Archive::open(&path) };
    let archive = open()?;
    let (name, error) = archive.unsupported().next().unwrap();
    assert!(name == "b" && error.to_string().contains("b has the unsupported type F6_E2M3"));

    let mut pairs = archive.get("a").unwrap().clone();
    drop(archive);
    if cfg!(windows) {
        // It replaces no file that is mapped.
        pairs = pairs.to_tensor()?;
    }
    let mut writer = Writer::new();
    writer.insert("a", pairs.view(), pairs.dtype());
    writer.save(&path)?;
    assert!(String::from_utf8_lossy(&std::fs::read(&path).unwrap()).contains(r#""shape":[1,4]"#));
    let json = serde_json::to_string(open()?.get("a").unwrap()).unwrap();
    let back: DynTensor = serde_json::from_str(&json).unwrap();
    assert_eq!((back.dtype(), back.shape()), (DType::F4E2M1FnX2, &[1, 2][..]));
    assert_eq!(back.reinterpret(DType::U8)?.to_vec_as::<u8>()?, [1, 2]);
    Ok(())
}

#[test]
fn a_draft_appears_only_when_it_is_whole() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.safetensors");
    let declared = [("a", &[2][..], DType::U8), ("b", &[][..], DType::F32)];
    let mut draft = Draft::create(&path, declared, &Default::default())?;
    assert!(draft.write("a", &View::scalar(&1u8)).is_err());
    draft.write("b", &View::scalar(&1u8))?;
    assert!(draft.finish().unwrap_err().to_string().contains("a was declared"));

    let long = [("key".into(), " ".repeat(100_000_000))].into();
    let refusal = Draft::create(&path, declared, &long).unwrap_err().to_string();
    assert!(refusal.contains("limit of 100000000"), "{refusal}");
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
    Ok(())
}

#[test]
fn the_reference_crate_reads_every_type_that_is_written() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("all.safetensors");
    let mut stored = 0;
    for &dtype in DType::ALL {
        let bytes = Vec::from_iter((0..6 * dtype.size()).map(|i| (i % 2) as u8));
        let tensor =
            DynTensor::from_vec(bytes.clone(), [2, 3 * dtype.size()])?.reinterpret(dtype)?;
        let mut writer = Writer::new();
        writer.insert("x", tensor.view(), dtype);
        if writer.save(&path).is_ok() {
            let file = fs::read(&path).unwrap();
            let theirs = safetensors::SafeTensors::deserialize(&file).unwrap();
            assert_eq!(theirs.tensor("x").unwrap().data(), bytes, "{dtype}");
            stored += 1;
        }
    }
    assert_eq!(stored, 20);
    Ok(())
}
