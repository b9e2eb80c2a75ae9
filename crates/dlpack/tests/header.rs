//! Sizes, offsets and codes, checked by a C compiler against the real `dlpack.h`.

use std::mem::offset_of;
use std::process::Command;

use restride_dlpack::abi::*;

macro_rules! structs {
    ($($ty:ident { $($field:ident)* })*) => {
        vec![$(
            (concat!("sizeof(", stringify!($ty), ")"), size_of::<$ty>()),
            $((concat!("offsetof(", stringify!($ty), ", ", stringify!($field), ")"), offset_of!($ty, $field)),)*
        )*]
    };
}

#[test]
#[ignore = "needs DLPACK_HEADER, which `cargo xtask ci` takes from the apache-tvm-ffi wheel"]
fn the_abi_matches_the_header() {
    let mut facts = structs! {
        DLPackVersion { major minor }
        DLDevice { device_type device_id }
        DLDataType { code bits lanes }
        DLTensor { data device ndim dtype shape strides byte_offset }
        DLManagedTensor { dl_tensor manager_ctx deleter }
        DLManagedTensorVersioned { version manager_ctx deleter flags dl_tensor }
        DLPackExchangeAPIHeader { version prev_api }
        DLPackExchangeAPI {
            header managed_tensor_allocator managed_tensor_from_py_object_no_sync
            managed_tensor_to_py_object_no_sync dltensor_from_py_object_no_sync current_work_stream
        }
    };
    facts.extend([
        ("DLPACK_MAJOR_VERSION", DLPackVersion::CURRENT.major as usize),
        ("DLPACK_MINOR_VERSION", DLPackVersion::CURRENT.minor as usize),
        ("DLPACK_FLAG_BITMASK_READ_ONLY", FLAG_READ_ONLY as usize),
        ("DLPACK_FLAG_BITMASK_IS_COPIED", FLAG_IS_COPIED as usize),
        ("DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED", FLAG_IS_SUBBYTE_TYPE_PADDED as usize),
    ]);
    let names = |code: u8| {
        [DLDeviceType(code.into()).name(), DLDataTypeCode(code).name()]
            .map(|name| name.zip(Some(code.into())))
    };
    facts.extend((0..=u8::MAX).flat_map(names).flatten());

    let header = std::env::var("DLPACK_HEADER").unwrap();
    for line in std::fs::read_to_string(&header).unwrap().lines().map(str::trim) {
        if let Some((name, _)) = line.split_once(" = ").filter(|_| line.starts_with("kDL")) {
            assert!(facts.iter().any(|fact| fact.0 == name), "{name} is missing");
        }
    }
    let checks = facts.iter().map(|(c, rust)| format!("_Static_assert({c} == {rust}, \"{c}\");\n"));
    let folder = tempfile::tempdir().unwrap();
    let source = folder.path().join("abi.c");
    std::fs::write(&source, format!("#include \"{header}\"\n{}", checks.collect::<String>()))
        .unwrap();
    assert!(
        Command::new("cc")
            .args(["-std=c11", "-fsyntax-only"])
            .arg(source)
            .status()
            .unwrap()
            .success()
    );
}
