//! Any bytes are an error, or a tensor that survives both formats.

#![no_main]

use restride::DynTensor;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    // The prefixes get the fuzzer past the fields that it could not guess.
    let binary = [data, &[b"\x01\x05int16", data].concat()]
        .map(|bytes| postcard::from_bytes::<DynTensor>(bytes).ok());
    let text = serde_json::from_slice(
        &[br#"{"version":1,"dtype":"int16","data":"AAECAw==","shape":"#, data].concat(),
    );
    for tensor in binary.into_iter().chain([text.ok(), serde_json::from_slice(data).ok()]).flatten()
    {
        let again: DynTensor =
            serde_json::from_str(&serde_json::to_string(&tensor).unwrap()).unwrap();
        assert_eq!(postcard::to_allocvec(&again), postcard::to_allocvec(&tensor));
    }
});
