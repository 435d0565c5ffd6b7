//! `--dry-run`, `--ignore`, `explain`, and what `convert` demands.

mod support;

use std::fs;
use std::path::Path;

use support::{Folder, repository};

fn with_model(opset: i64, graph: &str) -> Folder {
    let folder = Folder::new();
    folder.write("m.onnxtxt", format!(r#"<ir_version: 8, opset_import: ["" : {opset}]> {graph}"#));
    folder
}

const MIXED: &str = "g (float[4] x) => (float[2] y) <int32[1] start = {0}, int64[1] end = {2}> {
    y = Slice (x, start, end) }";

#[test]
fn a_dry_run_reports_and_verifies_but_writes_nothing() {
    let folder = with_model(14, "g (float[2] x) => (float[2] y) { y = HardSwish (x) }");
    let before = folder.files();
    for output in ["", "-o m.onnxtxt"] {
        let report =
            folder.run(&format!("fix m.onnxtxt --opset 11 --dry-run --format json {output}"));
        assert_eq!(report.json()["verification"]["status"], "verified");
    }
    assert!(folder.run("fix m.onnxtxt --dry-run").stderr.contains("nothing was written"));
    assert_eq!(folder.run("fix m.onnxtxt").code, 2);
    assert_eq!(folder.files(), before);
}

#[test]
fn convert_needs_an_opset_or_a_precision() {
    let folder = with_model(14, "g (float[2] x) => (float[2] y) { y = Relu (x) }");
    for (flags, code) in [
        ("", 2),
        ("--opset 11", 0),
        ("--dtype fp16", 0),
        ("--opset 11 --dtype fp16", 0),
        ("--opset 11 --convert-io", 2),
    ] {
        assert_eq!(
            folder.run(&format!("convert m.onnxtxt -o out.onnx {flags}")).code,
            code,
            "{flags}"
        );
    }
}

#[test]
fn what_an_ignored_rule_finds_is_left_as_it_is() {
    let folder = with_model(13, MIXED);
    assert_eq!(folder.run("check m.onnxtxt").code, 1);
    assert_eq!(folder.run("check m.onnxtxt --ignore mixed-index-types").code, 0);
    let outcome =
        folder.run("fix m.onnxtxt -o out.onnxtxt --ignore mixed-index-types --format json");
    assert_eq!(outcome.json()["verification"]["status"], "unchanged");
    assert_eq!(folder.run("check out.onnxtxt").code, 1);
}

#[test]
fn an_ignored_code_is_not_reported() {
    let folder = with_model(13, "g (float[2] x) => (float[2] y) { y = Mystery (x) }");
    assert_eq!(folder.run("check m.onnxtxt").code, 1);
    let flags = "--ignore unknown-operator --ignore unchecked-node";
    assert_eq!(folder.run(&format!("check m.onnxtxt {flags}")).code, 0);
}

#[test]
fn ignoring_never_leaves_a_node_under_another_opset_s_stamp() {
    let softmax = "g (float[1,2,2] x) => (float[1,2,2] y) { y = Softmax <axis = 1> (x) }";
    let flags = "-o out.onnxtxt --no-verify --ignore unsupported-node";
    let folder = with_model(11, softmax);
    assert_eq!(folder.run(&format!("convert m.onnxtxt --opset 13 {flags}")).code, 0);
    let text = fs::read_to_string(folder.path("out.onnxtxt")).unwrap();
    assert!(text.contains("Reshape"), "{text}");

    // Without a rank, the axis cannot be moved to where opset 11 needs it.
    let folder = with_model(13, &softmax.replace("[1,2,2]", "[]"));
    let outcome = folder.run(&format!("convert m.onnxtxt --opset 11 {flags}"));
    assert!(outcome.code == 1 && outcome.stderr.contains("unconverted-node"), "{outcome:?}");
}

#[test]
fn unknown_names_and_failed_verifications_cannot_be_ignored() {
    let folder = with_model(13, MIXED);
    for code in ["mixed-index", "results-differ", "result-fails", "not-verified", "precision-lost"]
    {
        assert_eq!(folder.run(&format!("fix m.onnxtxt --dry-run --ignore {code}")).code, 2);
    }
}

#[test]
fn explain_shows_rules_and_codes() {
    let folder = Folder::new();
    assert!(folder.run("explain mixed-index-types").stdout.contains("ONNX Runtime says"));
    assert!(folder.run("explain unsorted-nodes").stdout.contains("Fix: Sorted."));
    let unknown = folder.run("explain mixed-index");
    assert!(unknown.code == 2 && unknown.stderr.contains("mixed-index-types"));
    assert!(folder.run("explain").stdout.lines().any(|line| line.starts_with("cycle ")));
}

/// The codes that the sources below a folder give to diagnostics.
fn codes_in(folder: &Path, codes: &mut Vec<String>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            codes_in(&path, codes);
            continue;
        }
        let text = fs::read_to_string(path).unwrap_or_default();
        let calls =
            ["Diagnostic::error(", "Diagnostic::warning("].map(|call| text.split(call).skip(1));
        let literals =
            calls.into_iter().flatten().filter_map(|rest| rest.trim_start().strip_prefix('"'));
        codes.extend(literals.filter_map(|rest| Some(rest.split_once('"')?.0.to_owned())));
    }
}

#[test]
fn every_code_is_explained() {
    let mut codes = Vec::new();
    for name in ["onnxsmith", "repair", "rewrite"] {
        codes_in(&repository().join("crates").join(name).join("src"), &mut codes);
    }
    assert!(codes.len() > 10);
    codes.retain(|code| onnxsmith::explain(code).is_err());
    assert!(codes.is_empty(), "docs/diagnostics.md lacks {codes:?}");
}

#[test]
fn a_rewrite_for_other_sizes_is_not_verified_unless_it_ran_at_the_old_ones() {
    // An input of the old shape would take 240 GB.
    let folder = with_model(
        17,
        "g (float[100000000,600] x) => (float[100000000,2,300] y)
        <int64[3] shape = {100000000, 2, 300}> { y = Reshape (x, shape) }",
    );
    let fix = "fix m.onnxtxt --input-shape x=2x600 --dry-run --format json";
    assert_eq!(folder.run(fix).json()["verification"]["status"], "not-verified");
    assert_eq!(folder.run(&format!("{fix} --strict")).code, 1);
}
