//! Any file is an error, or has tensors that lie inside it.

#![no_main]

use restride::prelude::*;
use restride::safetensors::Archive;

libfuzzer_sys::fuzz_target!(|input: (&[u8], u8, [u8; 4])| {
    let (text, data_len, [a, b, start, end]) = input;
    let text = String::from_utf8_lossy(text);
    // The frames get the fuzzer past the fields that it could not guess.
    let entry = format!(r#""data_offsets":[{start},{end}],"dtype""#);
    let headers = [
        format!(r#"{{"x":{{{entry}:"F4","shape":[{text}]}}}}"#),
        format!(r#"{{"x":{{{entry}:"{text}","shape":[{a},{b}]}}}}"#),
        format!(r#"{{"x":{{{entry}:"I16","shape":[{a}]}}{text}}}"#),
    ];
    let path = std::env::temp_dir().join(format!("restride-fuzz-{}", std::process::id()));
    for header in headers {
        let len = (header.len() as u64).to_le_bytes();
        std::fs::write(&path, [&len, header.as_bytes(), &vec![1; data_len.into()]].concat())
            .unwrap();
        // SAFETY: the file is ours, and its tensors are gone before it is written again.
        for (_, tensor) in unsafe { Archive::open(&path) }.iter().flat_map(Archive::iter) {
            assert!(tensor.to_tensor().unwrap().len() <= data_len.into());
        }
    }
    std::fs::remove_file(path).unwrap();
});
