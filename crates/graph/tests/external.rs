//! External data, and writing safely.

use std::fs;
use std::path::{Path, PathBuf};

use onnxsmith_graph::{BodyId, Model, StoredTensor};
use onnxsmith_tensor::Tensor;
use tempfile::{TempDir, tempdir};

/// A model at `in/m.onnxtxt` whose one weight has these entries, beside `in/w.bin`.
fn stage(entries: &str) -> (TempDir, PathBuf) {
    let folder = tempdir().unwrap();
    fs::create_dir(folder.path().join("in")).unwrap();
    fs::write(folder.path().join("in/w.bin"), [1, 2, 3, 4, 5]).unwrap();
    let path = folder.path().join("in/m.onnxtxt");
    fs::write(&path, format!("g () => (w) <uint8[3] w = [{entries}]> {{}}")).unwrap();
    (folder, path)
}

const GOOD: &str = r#""location": "w.bin", "offset": "1", "length": "3""#;

fn weight(path: &Path) -> Result<Vec<u8>, String> {
    let graph = Model::read(path).unwrap().graph;
    let stored = graph[graph.main().outputs[0].value].initializer.clone().unwrap();
    Ok(stored.tensor()?.to_vec().unwrap())
}

fn listing(folder: &Path) -> Vec<String> {
    let names = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name());
    let mut names: Vec<_> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn a_fault_in_external_data_belongs_to_the_tensor() {
    assert_eq!(weight(&stage(GOOD).1), Ok(vec![2, 3, 4]));
    assert_eq!(weight(&stage(r#""location": "./w.bin", "offset": "2""#).1), Ok(vec![3, 4, 5]));
    for (entries, cause) in [
        ("", "no location"),
        (r#""location": "gone.bin""#, "\"gone.bin\": no such file"),
        (r#""location": "w.bin""#, "5 bytes do not match"),
        (r#""location": "w.bin", "offset": "3""#, "too short"),
        (r#""location": "w.bin", "offset": "18446744073709551615""#, "too short"),
        (r#""location": "w.bin", "offset": "-1""#, "offset \"-1\""),
        (r#""location": "../in/w.bin""#, "`..` is not allowed"),
        (r#""location": "/w.bin""#, "absolute"),
        (r#""location": ".""#, "folder"),
    ] {
        let error = weight(&stage(entries).1).unwrap_err();
        assert!(error.contains(cause), "{error}");
    }
}

#[cfg(unix)]
#[test]
fn links_may_lead_only_where_the_model_is() {
    let (folder, path) = stage(GOOD);
    let blobs = folder.path().join("blobs");
    fs::create_dir(&blobs).unwrap();
    let move_to_cache = |path: &Path, name| {
        fs::rename(path, blobs.join(name)).unwrap();
        std::os::unix::fs::symlink(blobs.join(name), path).unwrap();
    };
    move_to_cache(&path.with_file_name("w.bin"), "0a");
    assert!(weight(&path).unwrap_err().contains("outside"));
    move_to_cache(&path, "0b");
    assert_eq!(weight(&path), Ok(vec![2, 3, 4]));

    let output = path.with_file_name("out.onnx");
    fs::write(&output, "cached").unwrap();
    move_to_cache(&output, "0c");
    Model::read(&path).unwrap().write(&output).unwrap();
    assert_eq!(weight(&output), Ok(vec![2, 3, 4]));
    assert_eq!(fs::read(blobs.join("0c")).unwrap(), b"cached");
}

#[test]
fn external_tensors_stay_external_wherever_they_are() {
    let (folder, path) = stage(GOOD);
    let at = |offset| format!(r#"uint8[2] t = ["location": "w.bin", "offset": "{offset}"]"#);
    let text = format!(
        "g () => () <{}> {{ y = If() <g = b () => () <{}> {{}}> }} F () => () {{ c = C <v = {}> () }}",
        at(0),
        at(0),
        at(3)
    );
    fs::write(&path, text).unwrap();
    let mut model = Model::read(&path).unwrap();
    for (name, length) in [("small", 8), ("large", 5000)] {
        let value = model.graph.add_value(BodyId::MAIN, name.into());
        model.graph.set_initializer(value, StoredTensor::new(Tensor::vector(vec![9u8; length])));
    }
    let output = folder.path().join("out.onnx");
    model.write(&output).unwrap();
    let expected = [&[1, 2][..], &[0; 4094], &[9; 5000], &[0; 56], &[4, 5]].concat();
    assert_eq!(fs::read(folder.path().join("out.onnx.data")).unwrap(), expected);
    assert_eq!(Model::read(&output).unwrap().to_text(), Ok(model.to_text().unwrap()));
    assert_eq!(Model::from_bytes(model.to_bytes().unwrap()).unwrap().to_text(), model.to_text());
}

#[test]
fn a_weights_file_is_never_overwritten() {
    let (_input, path) = stage(GOOD);
    let folder = tempdir().unwrap();
    let output = folder.path().join("m.onnx");
    fs::write(folder.path().join("m.onnx.data"), "abc").unwrap();
    Model::read(&path).unwrap().write(&output).unwrap();
    let first = fs::read(&output).unwrap();
    Model::read(&output).unwrap().write(&output).unwrap();
    assert_eq!(fs::read(&output).unwrap(), first);
    assert_eq!(listing(folder.path()), ["m.onnx", "m.onnx.2.data", "m.onnx.data"]);
    assert_eq!(fs::read(folder.path().join("m.onnx.data")).unwrap(), b"abc");
    assert_eq!(weight(&output), Ok(vec![2, 3, 4]));
}

#[test]
fn a_mapped_file_can_be_replaced_and_stays_one_file() {
    let folder = tempdir().unwrap();
    let path = folder.path().join("m.onnx");
    let mut model = Model::parse("g () => (w) {}").unwrap();
    let stored = StoredTensor::new(Tensor::vector(vec![7u8; 100_000]));
    model.graph.set_initializer(model.graph.main().outputs[0].value, stored);
    model.write(&path).unwrap();
    Model::read(&path).unwrap().write(&path).unwrap();
    assert_eq!(weight(&path), Ok(vec![7; 100_000]));
    assert_eq!(listing(folder.path()), ["m.onnx"]);
}

#[test]
fn a_failed_write_leaves_all_as_it_was() {
    let (_input, path) = stage(r#""location": "gone.bin""#);
    let folder = tempdir().unwrap();
    for name in ["m.onnx", "m.onnxtxt"] {
        let output = folder.path().join(name);
        fs::write(&output, "old").unwrap();
        let error = Model::read(&path).unwrap().write(&output).unwrap_err();
        assert!(error.cause.contains("tensor w: weights file \"gone.bin\""), "{error}");
        assert_eq!(fs::read(&output).unwrap(), b"old");
    }
    let (_input, path) = stage(GOOD);
    let model = Model::read(&path).unwrap();
    for output in ["", "m.onnx/x", "absent/x"] {
        assert!(model.write(folder.path().join(output)).unwrap_err().cause.contains("folder"));
    }
    // The model's own name fits, but that of its weights file is too long.
    assert!(model.write(folder.path().join("n".repeat(254))).is_err());
    assert_eq!(listing(folder.path()), ["m.onnx", "m.onnxtxt"]);
}
