#![no_main]

libfuzzer_sys::fuzz_target!(|data: &[u8]| onnxsmith_fuzz::protobuf(data));
