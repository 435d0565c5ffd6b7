//! The commands and flags that show what a model does: `infer`, `ops`, and `run`'s aids.

mod support;

use std::fs;

use serde_json::json;
use support::Folder;

fn with_model(graph: &str) -> Folder {
    let folder = Folder::new();
    folder.write("m.onnxtxt", format!(r#"<ir_version: 8, opset_import: ["" : 17]> {graph}"#));
    folder
}

/// The square root of a negative number comes between two harmless nodes.
const ROOT: &str = "g (float[N,2] x) => (float[N,2] y) <float one = {1}> {
    size = Abs (x) below = Neg (size) root = Sqrt (below) y = Add (root, one) }";

#[test]
fn infer_stores_formulas_over_the_inputs_axes() {
    let folder = with_model(
        r#"g (float[1,1,"past + 1",?] x) => (float[] y) {
            pooled = MaxPool <kernel_shape = [1, 1], strides = [2, 1]> (x)
            y = Concat <axis = 3> (pooled, pooled) }"#,
    );
    let report = folder.run("infer m.onnxtxt -o out.onnxtxt --format json").json();
    assert_eq!((&report["known"], &report["values"]), (&json!(2), &json!(2)));
    let text = fs::read_to_string(folder.path("out.onnxtxt")).unwrap();
    assert!(text.contains(r#"((past + 1) - 1) // 2 + 1","2 * axis_3_of_x"] y"#), "{text}");
}

#[test]
fn infer_says_once_where_it_stops() {
    let folder =
        with_model("g (float[4] x) => (int64[?,?] y) { found = NonZero (x) y = Neg (found) }");
    let report = folder.run("infer m.onnxtxt -o out.onnx --format json").json();
    let [stop] = report["diagnostics"].as_array().unwrap().as_slice() else { panic!("{report}") };
    assert_eq!(
        (&stop["code"], &stop["node"]["output"]),
        (&json!("unknown-shape"), &json!("found"))
    );
}

#[test]
fn a_shape_error_says_where_each_size_came_from() {
    let folder = with_model(
        "g (float[1,3,4] x, float[5,50] w) => (float[1,5] y) {
            flat = Flatten (x) active = Relu (flat) turned = Transpose (w) y = MatMul (active, turned) }",
    );
    for command in ["check m.onnxtxt", "infer m.onnxtxt -o out.onnx"] {
        let outcome = folder.run(command);
        assert_eq!(outcome.code, 1);
        for note in [
            r#"the size 12 on axis 1 of active is made by the Flatten that gives "flat" from float[1,3,4]"#,
            "the size 50 on axis 0 of turned comes from axis 1 of the input w",
        ] {
            assert!(outcome.stderr.contains(note), "{}", outcome.stderr);
        }
    }
    assert!(!folder.path("out.onnx").exists());
}

#[test]
fn verbose_marks_the_first_nan() {
    let folder = with_model(ROOT);
    let text = folder.run("run m.onnxtxt --verbose").stderr;
    let marked: Vec<_> = text.lines().filter(|line| line.ends_with("<- the first NaN")).collect();
    assert!(
        matches!(marked[..], [line] if line.starts_with("Sqrt (below) -> root: float[1, 2]")),
        "{text}"
    );
    let report = folder.run("run m.onnxtxt --verbose --format json").json();
    assert_eq!(
        (&report["first_nan"], report["nodes"].as_array().unwrap().len()),
        (&json!("root"), 4)
    );
}

#[test]
fn keep_returns_an_inner_tensor_and_inputs_are_generated() {
    let folder = with_model(ROOT);
    let report = folder.run("run m.onnxtxt --keep below --input-shape x=5x2 --format json").json();
    assert_eq!(
        (&report["outputs"][1]["name"], &report["outputs"][1]["shape"]),
        (&json!("below"), &json!([5, 2]))
    );
    assert_eq!(folder.run("run m.onnxtxt --keep absent").code, 2);
    assert_eq!(folder.run("bench m.onnxtxt --runs 1").code, 0);
}

#[test]
fn inputs_may_be_a_safetensors_file() {
    let folder = with_model("g (float[2] x) => (float[2] y) { y = Neg (x) }");
    let header = r#"{"x":{"dtype":"F32","shape":[2],"data_offsets":[0,8]}}"#;
    let data = [1.5f32, -2.0].map(f32::to_le_bytes).concat();
    let file = [&(header.len() as u64).to_le_bytes(), header.as_bytes(), &data].concat();
    folder.write("in.safetensors", &file);
    assert!(folder.run("run m.onnxtxt --inputs in.safetensors").stdout.contains("[-1.5, 2.0]"));
    folder.write("in.safetensors", &file[..file.len() - 1]);
    assert_eq!(folder.run("run m.onnxtxt --inputs in.safetensors").code, 2);
}

#[test]
fn ops_shows_versions_and_signatures() {
    let folder = Folder::new();
    assert!(folder.run("ops").stdout.contains("ai.onnx.ml.ZipMap"));
    let page = folder.run("ops squeeze").stdout;
    assert!(page.contains("13  - attribute axes: ints; + input axes: int64 (optional)"), "{page}");
    let old = folder.run("ops Squeeze --opset 12 --format json").json();
    assert_eq!(
        (&old["signature"]["since"], &old["signature"]["attributes"][0]["name"]),
        (&json!(11), &json!("axes"))
    );
    let unknown = folder.run("ops Squeez");
    assert!(unknown.code == 2 && unknown.stderr.contains("Squeeze"));
}

#[test]
fn bench_profiles_each_step_and_writes_a_trace() {
    let folder = with_model("g (float[2,2] x) => (float[2,2] y) { p = MatMul (x, x) y = Sin (p) }");
    let report =
        folder.run("bench m.onnxtxt --runs 2 --profile --trace t.json --format json").json();
    let outline = |step: &serde_json::Value| {
        json!([step["operators"], step["interpreted"], step["gflops"].is_null()])
    };
    let steps: Vec<_> = report["steps"].as_array().unwrap().iter().map(outline).collect();
    assert_eq!(steps, [json!(["MatMul", false, false]), json!(["Sin", true, true])]);
    let trace: serde_json::Value =
        serde_json::from_slice(&fs::read(folder.path("t.json")).unwrap()).unwrap();
    assert_eq!(trace["traceEvents"][1]["ts"], trace["traceEvents"][0]["dur"]);
    assert_eq!(trace["traceEvents"][1]["args"]["output"], "y");
}
