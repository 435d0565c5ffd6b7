//! Which files `view` and `--report` write, and when they write none.

mod support;

use std::fs;

use serde_json::json;
use support::{Folder, assert_fails};

const FIXABLE: &str = "y = HardSwish (x)";
const HOPELESS: &str = "y = Add (x, nowhere)";

fn with_model(body: &str) -> Folder {
    let folder = Folder::new();
    let header = r#"<ir_version: 8, opset_import: ["" : 14]> g (float[2] x) => (float[2] y)"#;
    folder.write("m.onnxtxt", format!("{header} {{ {body} }}"));
    folder
}

#[test]
fn a_broken_model_is_no_failure_of_view() {
    let folder = with_model(HOPELESS);
    let outcome = folder.run("view m.onnxtxt -o m.html --format json");
    assert_eq!((outcome.code, &outcome.json()["ok"]), (0, &json!(true)));
    assert_eq!(outcome.json()["diagnostics"][0]["code"], "undefined-tensor");
    assert!(fs::read_to_string(folder.path("m.html")).unwrap().contains("nowhere"));
}

#[test]
fn view_takes_both_forms_of_a_profile() {
    let folder = with_model(FIXABLE);
    let bench = folder.run("bench m.onnxtxt --runs 1 --profile --trace trace.json --format json");
    folder.write("steps.json", bench.stdout);
    for profile in ["steps.json", "trace.json"] {
        assert_eq!(folder.run(&format!("view m.onnxtxt --profile {profile} -o m.svg")).code, 0);
        assert!(fs::read_to_string(folder.path("m.svg")).unwrap().contains(">100%<"));
    }
}

#[test]
fn a_wrong_call_of_view_writes_nothing() {
    let folder = with_model(FIXABLE);
    folder.write("plain.json", r#"{"min_ms": 1}"#);
    folder.write("other.json", r#"{"steps": [{"operators": "Relu", "output": "z", "ms": 1}]}"#);
    for (flags, words) in [
        ("-o m.onnxtxt", "would overwrite"),
        ("-o m.png", "must end in .html or .svg"),
        ("-o missing/m.html", "cannot write"),
        ("-o m.html --profile plain.json", "it is no profile"),
        ("-o m.html --profile other.json", "of another model"),
        ("-o m.html --target nothing", "`onnxsmith targets` lists them"),
        ("-o m.html --input-shape z=2", "input"),
    ] {
        assert_fails(&folder, &format!("view m.onnxtxt {flags}"), 2, words);
    }
}

#[test]
fn a_report_leaves_the_result_as_it_would_be() {
    for command in ["fix --opset 11", "convert --opset 11", "simplify", "fix --target mnn --split"]
    {
        let folder = with_model(FIXABLE);
        folder.run(&format!("{command} m.onnxtxt -o plain.onnx"));
        let outcome =
            folder.run(&format!("{command} m.onnxtxt -o out.onnx --report r.html --format json"));
        assert_eq!(outcome.json()["other_files"], json!(["r.html"]), "{command}");
        let [plain, result, page] =
            ["plain.onnx", "out.onnx", "r.html"].map(|name| fs::read(folder.path(name)).unwrap());
        assert!(plain == result && page.starts_with(b"<!doctype html>"), "{command}");
    }
}

#[test]
fn a_dry_run_writes_only_the_report() {
    let folder = with_model(FIXABLE);
    let outcome = folder.run("fix m.onnxtxt -o out.onnx --opset 11 --dry-run --report r.html");
    assert!(outcome.stderr.contains("no model was written"), "{outcome:?}");
    assert!(folder.path("r.html").exists() && !folder.path("out.onnx").exists());
}

#[test]
fn a_refusal_writes_no_report_and_points_to_view() {
    let folder = with_model(HOPELESS);
    for command in ["fix", "simplify"] {
        let arguments = format!("{command} m.onnxtxt -o out.onnx --report r.html");
        assert_fails(&folder, &arguments, 1, "`onnxsmith view`");
    }
}

#[test]
fn the_result_and_its_report_are_written_together_or_not_at_all() {
    let folder = with_model(FIXABLE);
    folder.write("folder.html/file", "");
    for command in ["fix", "simplify"] {
        for (flags, words) in [
            ("-o m.onnxtxt --report missing/r.html", "cannot write"),
            ("-o out.onnx --report folder.html", "cannot write"),
            ("-o missing/out.onnx --report r.html", "cannot write"),
            ("-o out.onnx --report m.onnxtxt", "would overwrite"),
            ("-o out.html --report ./out.html", "would overwrite"),
            ("-o out.onnx --report out.onnx.data", "must end in .html"),
        ] {
            let arguments = format!("{command} m.onnxtxt --opset 11 {flags}");
            assert_fails(&folder, &arguments, 2, words);
        }
    }
}

#[cfg(unix)]
#[test]
fn a_report_is_not_written_through_a_link_onto_a_model() {
    for target in ["m.onnxtxt", "out.onnx", "weights.data"] {
        let folder = with_model(FIXABLE);
        std::os::unix::fs::symlink(target, folder.path("r.html")).unwrap();
        let arguments = "fix m.onnxtxt -o out.onnx --report r.html";
        assert_fails(&folder, arguments, 2, "would overwrite");
    }
}

#[test]
fn import_refuses_a_report() {
    let arguments = "import m.pt2 -o out.onnx --report r.html";
    assert_fails(&Folder::new(), arguments, 2, "`onnxsmith view`");
}
