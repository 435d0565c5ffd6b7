//! The binary form: what survives, what is decoded, and what each bad file is called.

mod common;

use std::fs;

use common::{bytes, int, message, model};
use onnxsmith_graph::{AttributeValue, BodyId, Model, encode_tensor, quote_name, read_tensor};
use onnxsmith_tensor::{DType, Tensor, f16};

/// A model with every oddity that a reader could smooth over.
fn odd_model() -> Vec<u8> {
    let future = || bytes(9999, "future");
    let attribute = |name: &str, fields: &[Vec<u8>]| message(5, &[bytes(1, name), fields.concat()]);
    let dims =
        [message(1, &[int(1, -1), bytes(3, "BATCH")]), message(1, &[bytes(2, "")]), future()];
    let tensor_type = message(1, &[int(1, 99), message(2, &dims), future()]);
    let sequence = message(4, &[message(1, std::slice::from_ref(&tensor_type)), future()]);
    let node = [
        bytes(1, b"x\xff\xf4\x8f\xbf\xbf"),
        bytes(1, ""),
        bytes(2, "y"),
        bytes(3, ""),
        bytes(4, "Op"),
        attribute("untyped", &[int(3, -5)]),
        attribute("implied", &[int(20, 2)]),
        attribute("mismatched", &[int(3, 1), int(20, 7)]),
        attribute("body", &[message(6, &[message(12, &[bytes(1, "w")])]), int(20, 5)]),
        attribute("value", &[message(5, &[int(2, 7), int(7, 3), bytes(8, "k")]), int(20, 4)]),
        bytes(6, "doc"),
        bytes(7, ""),
        future(),
    ];
    let graph = [
        message(1, &node),
        message(5, &[int(1, 2), int(2, 1), bytes(4, [0; 8]), bytes(8, "w"), future()]),
        message(5, &[int(1, 9), int(2, 1), bytes(8, "short"), bytes(9, [1; 4])]),
        bytes(10, "doc"),
        message(11, &[bytes(1, "w"), message(2, &[tensor_type]), bytes(3, "doc")]),
        message(12, &[bytes(1, "y"), message(2, &[sequence])]),
        message(13, &[bytes(1, "stale"), message(2, &[])]),
        sparse(&[int(1, 2), int(2, 7), int(7, 1), int(7, 2)], 2),
    ];
    let reference = attribute("alpha", &[int(20, 1), bytes(21, "a")]);
    let function = [bytes(1, "F"), bytes(4, "p"), bytes(6, "a"), message(7, &[reference])];
    [model(&graph), bytes(20, bytes(1, "")), message(25, &function), future()].concat()
}

/// The `uint8` values 7 and 9 in a square of the given size.
fn sparse(indices: &[Vec<u8>], size: i64) -> Vec<u8> {
    let values = message(1, &[int(1, 2), int(2, 2), bytes(8, "s"), bytes(9, [7, 9])]);
    message(15, &[values, message(2, indices), int(3, size), int(3, size)])
}

fn only_weight(initializer: Vec<u8>) -> Result<Tensor, String> {
    let graph = Model::from_bytes(model(&[initializer])).unwrap().graph;
    let value = graph.initializers(BodyId::MAIN).next().unwrap();
    graph[value].initializer.as_ref().unwrap().tensor().cloned().map_err(str::to_owned)
}

#[test]
fn an_odd_model_is_written_back_byte_for_byte() {
    let model = Model::from_bytes(odd_model()).unwrap();
    assert_eq!(model.to_bytes().unwrap(), odd_model());
    let node = &model.graph[model.graph.first_node(BodyId::MAIN).unwrap()];
    assert_eq!(node.opset, Some(18));
    assert_eq!(node.attribute("untyped"), Some(&AttributeValue::Int(-5)));
    assert_eq!(node.attribute("implied"), Some(&AttributeValue::Int(0)));
    assert_eq!(node.attribute("mismatched"), Some(&AttributeValue::Other));
    assert!(node.attributes[0].lacks_type() && !node.attributes[1].lacks_type());
    let name = &model.graph[node.input(0).unwrap()].name;
    assert_eq!(quote_name(name), r#""x\xff\xf4\x8f\xbf\xbf""#);
}

#[test]
fn an_edit_replaces_a_field_that_was_given_as_empty() {
    let file = |fields: &[Vec<u8>]| model(&[message(1, fields)]);
    let mut model = Model::from_bytes(file(&[bytes(3, ""), bytes(7, "")])).unwrap();
    let old = model.graph.first_node(BodyId::MAIN).unwrap();
    let mut node = model.graph[old].clone();
    node.domain = "local".into();
    model.graph.remove_node(old);
    model.graph.insert_node(BodyId::MAIN, None, node);
    assert_eq!(model.to_bytes().unwrap(), file(&[bytes(3, ""), bytes(7, "local")]));
}

#[test]
fn typed_fields_are_decoded() {
    let packed = |dtype, data: &[u8]| Tensor::from_bytes(dtype, &[2], data.to_vec()).unwrap();
    let unpacked_float = [&[4 << 3 | 5][..], &2f32.to_le_bytes()].concat();
    for (data, expected) in [
        ([bytes(4, 1f32.to_le_bytes()), unpacked_float], Tensor::vector(vec![1f32, 2.0])),
        ([bytes(10, 0.1f64.to_le_bytes()), bytes(10, [0; 8])], Tensor::vector(vec![0.1, 0.0])),
        ([int(5, -128), bytes(5, [127])], Tensor::vector(vec![-128i8, 127])),
        ([int(5, 0x3c00), int(5, 0)], Tensor::vector(vec![f16::ONE, f16::ZERO])),
        ([int(5, 256), int(5, 0)], Tensor::vector(vec![true, false])),
        ([int(7, i64::MIN), int(7, 1)], Tensor::vector(vec![i64::MIN, 1])),
        ([int(11, 0xffff_ffff), int(11, 1)], Tensor::vector(vec![u32::MAX, 1])),
        ([bytes(6, "a"), bytes(6, "")], Tensor::vector(vec![b"a".to_vec(), Vec::new()])),
        ([int(5, 0xf1), Vec::new()], packed(DType::I4, &[0xf1])),
        ([int(5, 0b100001), int(5, 0b000111)], packed(DType::F6E2M3, &[0b1110_0001, 0b1])),
    ] {
        let fields = [bytes(1, [2]), int(2, expected.dtype().code().into()), data.concat()];
        assert_eq!(only_weight(message(5, &fields)), Ok(expected));
    }
}

#[test]
fn small_sparse_tensors_are_made_dense() {
    let expected = Tensor::new(&[2, 2], vec![0u8, 7, 9, 0]).unwrap();
    for indices in [
        [bytes(1, [2]), int(2, 7), bytes(7, [1, 2])],
        [bytes(1, [2, 2]), int(2, 7), bytes(7, [0, 1, 1, 0])],
    ] {
        assert_eq!(only_weight(sparse(&indices, 2)).as_ref(), Ok(&expected));
    }
}

#[test]
fn a_bad_tensor_does_not_stop_the_reading() {
    let indices = [int(1, 2), int(2, 7), bytes(7, [1, 4])];
    for (initializer, cause) in [
        (message(5, &[int(2, 1), bytes(9, [0; 8])]), "raw_data does not match"),
        (message(5, &[int(1, -1), int(2, 1)]), "negative"),
        (message(5, &[int(1, 1 << 32), int(1, 1 << 32), int(2, 1)]), "too large"),
        (message(5, &[int(2, 99)]), "element type 99"),
        (message(5, &[int(2, 7), bytes(7, [0x80])]), "damaged"),
        (sparse(&indices, 2), "out of range"),
        (sparse(&indices, 1 << 20), "--max-sparse-elements"),
    ] {
        let error = only_weight(initializer).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn wrong_files_are_called_what_they_are() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.onnx");
    assert!(Model::read(&path).unwrap_err().cause.contains("no such file"));
    assert!(Model::read(folder.path()).unwrap_err().cause.contains("folder"));
    let whole = model(&[message(5, &[int(2, 2), bytes(8, "a/w"), bytes(9, [0; 100])])]);
    let damaged = model(&[message(1, &[]), message(1, &[bytes(3, "conv"), vec![7]])]);
    let nest = |inner, _| message(1, &[message(5, &[bytes(6, inner)])]);
    let cases: &[(&[u8], &str)] = &[
        (b"", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\n<!DOCTYPE html><p>403", "HTML"),
        (b"PK\x03\x04....archive/data.pkl", "PyTorch"),
        (b"PK\x03\x04....", "zip"),
        (b"\x80\x04\x95", "pickle"),
        (b"\x02\0\0\0\0\0\0\0{}", "safetensors"),
        (b"\x10\0\0\0TFL3", "TFLite"),
        (b"\x10\0\0\0ORTM", "ORT format"),
        (b"\x89HDF\r\n", "HDF5"),
        (b"GGUF\x03", "GGUF"),
        (b"\x1f\x8b\x08", "gzip"),
        (b"{\"ir_version\": 8}", "JSON"),
        (b"g (x) => (x) {}", "*.onnxtxt"),
        (b"hello, world", "not an ONNX model"),
        (&[int(1, 2), int(2, 7), bytes(7, [8, 1])].concat(), "TensorProto"),
        (&int(1, 8), "no graph"),
        (&whole[..50], "ends after 50 bytes, in tensor \"a/w\"; at least 65 more"),
        (&damaged, "damaged at byte 14, in node conv"),
        (&model(&[(0..1000).fold(Vec::new(), nest)]), "limit of 64 levels (--max-nesting)"),
    ];
    for (file, cause) in cases {
        fs::write(&path, file).unwrap();
        let error = Model::read(&path).unwrap_err().to_string();
        assert!(error.contains(cause) && error.contains("m.onnx"), "{error}");
    }
    let deepest = model(&[(0..64).fold(Vec::new(), nest)]);
    let model = Model::from_bytes(deepest.clone()).unwrap();
    assert_eq!(model.to_bytes().unwrap(), deepest);
    Model::parse(&model.to_text().unwrap()).unwrap();
}

#[test]
fn tensor_files() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("x.pb");
    let tensor = Tensor::vector(vec![1i16, -1]);
    let file = [int(1, 2), int(2, 5), bytes(8, "x"), bytes(9, [1, 0, 255, 255])].concat();
    assert_eq!(encode_tensor("x", &tensor), file);
    fs::write(&path, &file).unwrap();
    assert_eq!(read_tensor(&path), Ok(("x".into(), tensor)));
    for (file, cause) in [(&file[..10], "truncated"), (&model(&[]), "an ONNX model")] {
        fs::write(&path, file).unwrap();
        assert!(read_tensor(&path).unwrap_err().cause.contains(cause));
    }
}

#[test]
fn a_mutated_model_is_refused_or_writes_back_stably() {
    let (original, mut random, mut loaded) = (odd_model(), fastrand::Rng::with_seed(1), 0);
    let cuts = (0..original.len()).map(|length| original[..length].to_vec());
    let mutations = (0..5000).map(|_| {
        let mut file = original.clone();
        for _ in 0..random.usize(1..4) {
            file[random.usize(..original.len())] = random.u8(..) >> random.u8(..4);
        }
        file
    });
    for model in cuts.chain(mutations).filter_map(|file| Model::from_bytes(file).ok()) {
        loaded += 1;
        assert!(!format!("{model:?} {:?}", model.to_text()).is_empty());
        let Ok(written) = model.to_bytes() else { continue };
        let again = Model::from_bytes(written).unwrap();
        assert_eq!(again.graph.values().count(), model.graph.values().count());
    }
    assert!(loaded > 500);
}
