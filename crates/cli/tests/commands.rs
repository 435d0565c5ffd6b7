//! The commands as a user calls them.

mod support;

use std::fs;

use onnxsmith::{Model, Tensor};
use onnxsmith_tensor::files::{read_npz, write_npz};
use serde_json::json;
use support::{Folder, assert_fails, repository};

/// `y = Relu(x * [[1, 2], [3, -4]])`, with a dynamic batch.
const DENSE: &str = r#"<ir_version: 8, opset_import: ["" : 17]>
dense (float[N,2] x) => (float[N,2] y) <float[2,2] w = {1, 2, 3, -4}> { p = MatMul (x, w) y = Relu (p) }"#;

fn with_model(text: &str) -> Folder {
    let folder = Folder::new();
    Model::parse(text).unwrap().write(folder.path("m.onnx")).unwrap();
    folder
}

fn example(name: &str) -> Folder {
    with_model(&fs::read_to_string(repository().join("examples").join(name)).unwrap())
}

fn feed(folder: &Folder, arrays: &[(&str, Tensor)]) {
    let arrays: Vec<_> =
        arrays.iter().map(|(name, tensor)| ((*name).to_owned(), tensor.clone())).collect();
    write_npz(folder.path("in.npz"), &arrays).unwrap();
}

fn row<T: onnxsmith::Element>(values: &[T]) -> Tensor {
    Tensor::new(&[1, values.len()], values.to_vec()).unwrap()
}

#[test]
fn the_readme_shows_what_its_command_prints() {
    let readme = fs::read_to_string(repository().join("README.md")).unwrap();
    let command =
        readme.lines().find_map(|line| line.strip_prefix("cargo run --release -- ")).unwrap();
    let folder = Folder::new();
    fs::create_dir(folder.path("examples")).unwrap();
    fs::copy(repository().join("examples/face.onnxtxt"), folder.path("examples/face.onnxtxt"))
        .unwrap();
    let outcome = folder.run(command);
    assert_eq!(outcome.code, 0);
    assert!(readme.contains(&outcome.stderr), "{}", outcome.stderr);
}

#[test]
fn the_xor_network_computes_xor_once_it_is_fixed_in_place() {
    let folder = example("xor.onnxtxt");
    feed(&folder, &[("bits", row(&[0f32, 1.0]))]);
    assert_fails(
        &folder,
        "run m.onnx --inputs in.npz --output out.npz",
        1,
        "missing-broadcast-flag",
    );
    assert_eq!(folder.run("fix m.onnx --target tvm --strict -o m.onnx").code, 0);
    for (bits, answer) in
        [([0f32, 0.0], 0f32), ([0.0, 1.0], 1.0), ([1.0, 0.0], 1.0), ([1.0, 1.0], 0.0)]
    {
        feed(&folder, &[("bits", row(&bits))]);
        assert_eq!(folder.run("run m.onnx --inputs in.npz --output out.npz").code, 0);
        assert_eq!(
            read_npz(folder.path("out.npz")).unwrap(),
            [("answer".to_owned(), row(&[answer]))]
        );
    }
}

#[test]
fn check_gives_json_with_spans_into_the_quoted_node() {
    let outcome = example("crop.onnxtxt").run("check m.onnx --format json");
    let report = outcome.json();
    assert_eq!((outcome.code, &report["ok"]), (1, &json!(false)));
    let diagnostic = &report["diagnostics"][0];
    assert_eq!(
        (&diagnostic["code"], &diagnostic["fix"]["kind"]),
        (&json!("mixed-index-types"), &json!("exact"))
    );
    let [start, end] = ["start", "end"]
        .map(|side| diagnostic["node"]["labels"][0]["span"][side].as_u64().unwrap() as usize);
    assert_eq!(&diagnostic["node"]["text"].as_str().unwrap()[start..end], "starts: int32[2]");
}

#[test]
fn a_sound_model_is_written_back_unchanged() {
    let folder = with_model(DENSE);
    assert_eq!(folder.run("check m.onnx").code, 0);
    assert_eq!(
        folder.run("fix m.onnx -o out.onnx --strict --format json").json()["verification"]["status"],
        "unchanged"
    );
    assert_eq!(
        fs::read(folder.path("out.onnx")).unwrap(),
        fs::read(folder.path("m.onnx")).unwrap()
    );
}

#[test]
fn verification_takes_the_given_inputs_or_is_skipped() {
    let folder = with_model(DENSE);
    feed(&folder, &[("x", row(&[1f32, 1.0]))]);
    let verification = |flags: &str| {
        folder.run(&format!("fix m.onnx -o out.onnx --opset 11 --format json {flags}")).json()["verification"].take()
    };
    let given = verification("--inputs in.npz");
    assert_eq!(
        (&given["status"], &given["input_sets"], &given["inputs_generated"]),
        (&json!("verified"), &json!(1), &json!(false))
    );
    assert_eq!(verification("--no-verify")["status"], "skipped");
    feed(&folder, &[("x", row(&[f32::NAN, 1.0]))]);
    assert_eq!(verification("--inputs in.npz")["status"], "not-verified");
    assert_fails(
        &folder,
        "fix m.onnx -o strict.onnx --opset 11 --inputs in.npz --strict",
        1,
        "every output of the original is NaN",
    );
}

#[test]
fn shapes_are_taken_in_every_spelling() {
    let folder = with_model(DENSE);
    for shape in ["x=5x2", "x 5x2", "x:5,2", "x:[5,2]", "5x2"] {
        let summary =
            folder.run(&format!("inspect --input-shape {shape} m.onnx --format json")).json();
        assert_eq!(
            (&summary["outputs"][0]["shape"], &summary["flops"]),
            (&json!([5, 2]), &json!(40)),
            "{shape}"
        );
    }
    let summary = folder.run("inspect m.onnx --format json").json();
    assert_eq!((&summary["flops_formula"], &summary["parameters"]), (&json!("8 * N"), &json!(4)));
    assert_eq!(summary["operators"], json!({ "MatMul": 1, "Relu": 1 }));
}

#[test]
fn run_gives_the_same_on_every_instruction_set() {
    let folder = with_model(DENSE);
    feed(&folder, &[("x", row(&[1f64, 1.0]))]);
    for isa in ["portable", "avx2", "avx512"] {
        let outcome = folder.run_on(isa, "run m.onnx --inputs in.npz");
        assert_eq!(outcome.stdout, "y: float[1, 2] [4.0, 0.0]\n");
        assert!(outcome.stderr.contains("narrowed"));
    }
    let figures = folder
        .run_on("portable", "bench m.onnx --inputs in.npz --threads 3 --runs 4 --format json")
        .json();
    assert_eq!(
        [&figures["instruction_set"], &figures["threads"], &figures["runs"]],
        [&json!("portable"), &json!(3), &json!(4)]
    );
    assert!(figures["min_ms"].as_f64().unwrap() <= figures["median_ms"].as_f64().unwrap());
    assert_eq!(folder.run_on("sse9", "run m.onnx --inputs in.npz").code, 2);
}

#[test]
fn bf16_is_used_only_when_asked_for_and_its_error_is_reported() {
    let ones = ["1"; 32].join(", ");
    let folder = with_model(&format!(
        r#"<ir_version: 8, opset_import: ["" : 17]> g (float[1,32] x) => (float[1,1] y, float[1,1,1] z)
        <float[32,1] w = {{{ones}}}, float[1,32,1] f = {{{ones}}}, int64[1] last = {{2}}>
        {{ y = MatMul (x, w)  image = Unsqueeze (x, last)  z = Conv (image, f) }}"#
    ));
    // With eight significant bits, 257 is 256.
    feed(&folder, &[("x", row(&[257f32; 32]))]);
    let outputs = |sum| format!("y: float[1, 1] [{sum}.0]\nz: float[1, 1, 1] [{sum}.0]\n");
    assert_eq!(folder.run("run m.onnx --inputs in.npz").stdout, outputs(32 * 257));
    #[cfg(target_arch = "x86_64")]
    let has_bf16 = is_x86_feature_detected!("avx512bf16");
    #[cfg(not(target_arch = "x86_64"))]
    let has_bf16 = false;
    for (isa, rounds) in [("portable", false), ("avx512", has_bf16)] {
        let outcome = folder.run_on(isa, "run m.onnx --inputs in.npz --precision bf16");
        assert_eq!(outcome.stdout, outputs(32 * if rounds { 256 } else { 257 }));
        assert_eq!(outcome.stderr.contains("runs in fp32"), !rounds);
        let figures = folder
            .run_on(isa, "bench m.onnx --inputs in.npz --precision bf16 --format json")
            .json();
        assert_eq!(figures["precision"], if rounds { "bf16" } else { "fp32" });
        let error = figures["errors"][1]["error"].as_f64();
        assert_eq!(error.map(|error| (1.0 / error).round()), rounds.then_some(257.0));
    }
}

#[test]
fn a_weight_that_is_an_input_can_be_overridden() {
    let folder = with_model(
        r#"<ir_version: 8, opset_import: ["" : 17]> g (float[1,1] x, float[1,1] w = {2}) => (float[1,1] y) { y = MatMul (x, w) }"#,
    );
    feed(&folder, &[("x", row(&[3f32]))]);
    assert!(folder.run("run m.onnx --inputs in.npz").stdout.contains("[6.0]"));
    feed(&folder, &[("x", row(&[3f32])), ("w", row(&[5f32]))]);
    assert!(folder.run("run m.onnx --inputs in.npz").stdout.contains("[15.0]"));
}

#[test]
fn a_file_that_is_no_model_is_called_what_it_is() {
    let folder = with_model(DENSE);
    let model = fs::read(folder.path("m.onnx")).unwrap();
    folder.write("empty.onnx", "");
    folder.write("cut.onnx", &model[..model.len() / 2]);
    folder.write("page.onnx", "<!DOCTYPE html><html>Not found</html>");
    folder.write("out.onnx", "an earlier result");
    for (file, words) in [
        ("absent.onnx", "no such file"),
        ("empty.onnx", "is empty"),
        ("cut.onnx", "truncated"),
        ("page.onnx", "HTML"),
    ] {
        for command in ["check", "inspect", "bench", "fix -o out.onnx", "run --output out.npz"] {
            assert_fails(&folder, &format!("{command} {file}"), 2, words);
        }
        let failure = folder.run(&format!("check {file} --format json")).json();
        assert!(
            failure["ok"] == false && failure["error"]["message"].as_str().unwrap().contains(file)
        );
    }
}

#[test]
fn wrong_inputs_and_options_are_named() {
    let folder = with_model(DENSE);
    for (arrays, words) in [
        (vec![("image", row(&[1f32, 1.0]))], "no input image; it takes x: float[N,2]"),
        (
            vec![("x", row(&[1f32, 1.0, 1.0]))],
            "wrong shape: the model takes float[N,2], and was given float[1,3]",
        ),
        (vec![("x", row(&[1i32, 1]))], "wrong element type"),
        (vec![], "input x is missing"),
    ] {
        feed(&folder, &arrays);
        assert_fails(&folder, "run m.onnx --inputs in.npz --output out.npz", 2, words);
        for flags in ["", "--opset 11", "--target horizon-x3"] {
            assert_fails(
                &folder,
                &format!("fix m.onnx --inputs in.npz -o out.onnx {flags}"),
                2,
                words,
            );
        }
    }
    for (flags, words) in [
        ("--input-shape image=1x2", "no input image"),
        ("--input-shape x=1x2x3", "wrong rank"),
        ("--input-shape x=-2x2", "not a shape"),
        ("--input-shape x=1x2 --input-shape x=2x2", "two shapes"),
        ("--target horizon_x3", "did you mean `horizon-x3`"),
        ("--opset 6", "opsets 7 to"),
        ("--target horizon-x3 --opset 13", "opsets 10 to 11"),
    ] {
        assert_fails(&folder, &format!("fix m.onnx -o out.onnx {flags}"), 2, words);
    }
    assert_fails(&folder, "fix m.onnx -o absent/out.onnx", 2, "absent/out.onnx");
}

#[test]
fn a_model_is_not_overwritten_by_its_outputs_or_its_trace() {
    for arguments in ["run m.onnx -o m.onnx", "bench m.onnx --trace ./m.onnx"] {
        assert_fails(&with_model(DENSE), arguments, 2, "would be lost");
    }
}

#[test]
fn simplify_writes_all_that_fix_does() {
    let folder = with_model(
        r#"<ir_version: 6, opset_import: ["" : 11]> g (float[1,1] point, float[1,3] x) => (float[1,3] y)
        <float half = {0.5}, float[1,3] places = {0, 1, 2}>
        { cell = Mul (point, half) before = Less (cell, places) mask = Cast <to = 1> (before) y = Mul (x, mask) }"#,
    );
    for name in ["fix", "simplify"] {
        let arguments = format!("{name} m.onnx --target horizon-x3 -o {name}.onnx --format json");
        assert!(folder.run(&arguments).json()["next_command"].is_string(), "{name}");
        assert!(folder.path(&format!("{name}.run_on_cpu.yaml")).exists(), "{name}");
    }
}

#[test]
fn names_from_a_model_cannot_drive_the_terminal() {
    let folder = with_model(
        "<ir_version: 8, opset_import: [\"\" : 17]> g (float[2] \"x\u{1b}[2J\") => (float[2] y) { [\"n\u{1b}[31m\"] y = Add (\"x\u{1b}[2J\", \"\u{7}\") }",
    );
    for command in ["check", "inspect"] {
        let outcome = folder.run(&format!("{command} m.onnx"));
        let text = outcome.stdout + &outcome.stderr;
        assert!(text.contains("[2J") && !text.contains(['\u{1b}', '\u{7}']), "{text:?}");
    }
}
