//! A user's own profile, `targets`, and the nodes that fall back to the CPU.

mod support;

use std::fs;

use serde_json::{Value, json};
use support::{Folder, repository};

const EVERYTHING: &str = "format = 1\n[operators]\nall_of = [\"ai.onnx\"]\n";

const MODEL: &str = r#"<ir_version: 8, opset_import: ["" : 14]>
    g (float[1,2,6,6] x) => (float[1,2,4,4] y, bool[1,2,6,6] z) {
      t = Tanh (x)
      u = Tanh (t)
      s = Sum (x, t, u)
      y = MaxPool <kernel_shape = [3, 3]> (s)
      p = Less (x, t)
      q = Less (t, u)
      z = Xor (p, q)
    }"#;

fn stored_profile() -> String {
    fs::read_to_string(repository().join("tests/profiles/format-1.toml")).unwrap()
}

fn strings(list: &Value, field: &str) -> Vec<String> {
    list.as_array().unwrap().iter().map(|it| it[field].as_str().unwrap().to_owned()).collect()
}

#[test]
fn a_profile_of_format_1_keeps_its_meaning_however_it_is_saved() {
    let plain = stored_profile();
    for text in [plain.clone(), plain.replace('\n', "\r\n"), format!("\u{feff}{plain}")] {
        let folder = Folder::new();
        folder.write("chip.toml", text);
        folder.write("m.onnxtxt", MODEL);
        let report =
            folder.run("fix m.onnxtxt --target chip.toml -o out.onnxtxt --format json").json();
        assert_eq!(report["verification"]["status"], "verified");
        assert_eq!(
            (&report["after"]["opset"], &report["after"]["ir_version"]),
            (&json!(12), &json!(7))
        );
        assert_eq!(report["next_command"], "acmec out.onnxtxt");
        assert_eq!(
            strings(&report["cpu_fallbacks"], "reason"),
            [
                "acme-1 has Tanh only on the CPU",
                "acme-1 accelerates MaxPool up to 2x2, according to its manual"
            ]
        );
        let result = fs::read_to_string(folder.path("out.onnxtxt")).unwrap();
        assert!(!result.contains("= Xor") && !result.contains("Sum (x, t, u)"), "{result}");
    }
}

#[test]
fn check_lists_the_nodes_on_the_cpu_by_reason() {
    let folder = Folder::new();
    folder.write("chip.toml", stored_profile());
    folder.write("m.onnxtxt", MODEL);
    let text = folder.run("check m.onnxtxt --target chip.toml").stderr;
    let list =
        "3 nodes will run on the CPU:\n     2  acme-1 has Tanh only on the CPU: t, u\n     1  ";
    assert!(text.contains(list), "{text}");
    assert!(!folder.run("check m.onnxtxt --target onnxruntime").stderr.contains("CPU"));
}

#[test]
fn a_profile_changes_what_it_inherits() {
    let folder = Folder::new();
    folder.write("chips/base.toml", stored_profile());
    folder.write(
        "chips/next.toml",
        r#"format = 1
        extends = "base.toml"
        opsets = { oldest = 13, newest = 99 }
        without_rules = ["fusable-gelu"]
        without_limits = ["small-kernels"]
        without_limits_on = ["Sum"]
        operators = { native = ["Tanh", "Xor"], refused = ["Abs"] }"#,
    );
    folder.write("m.onnxtxt", MODEL.replace("ir_version: 8", "ir_version: 7"));
    assert_eq!(folder.run("check m.onnxtxt --target chips/next.toml").stderr, "no errors\n");
    let shown = folder.run("targets chips/next.toml --format json").json();
    assert_eq!((&shown["name"], &shown["rules"]), (&json!("next"), &json!([])));
    assert_eq!((&shown["fixed_shapes"], &shown["opsets"]["oldest"]), (&json!(true), &json!(13)));
    assert_eq!(shown["operators"]["refused"], json!(["Abs"]));

    folder.write("old.toml", "format = 1\nextends = \"onnxruntime-1.2\"");
    assert_eq!(folder.run("targets old.toml --format json").json()["opsets"]["newest"], 11);
}

#[test]
fn a_mistake_is_reported_with_its_file_and_line() {
    let top = |line: &str| (format!("format = 1\nextends = \"tvm\"\n\n{line}\n"), 4);
    let limit = |when: &str| {
        let head = "[[limits]]\noperators = [\"Conv\"]\nreason = \"\"";
        (format!("{EVERYTHING}{head}\nwhen = [\n  {{ constant = true }},\n  {when},\n]\n"), 9)
    };
    for ((text, line), words) in [
        (top("fixed_shape = true"), "unknown field `fixed_shape`"),
        (top("fixed_shapes = \"yes\""), "expected a boolean"),
        (top("rules = [\"fusible-gelu\"]"), "did you mean `fusable-gelu`"),
        (top("rules = [\"unsupported-node\"]"), "not a rule that a profile can switch on"),
        (top("without_limits = [\"none\"]"), "not the name of an inherited limit"),
        (top("opsets = { oldest = 13, newest = 11 }"), "include none"),
        (top("opsets = { newest = 11, preferred = 13 }"), "preferred"),
        (top("newest_ir_version = 3"), "IR versions from 4"),
        (top("operators.native = [\"Relu\", \"conv\"]"), "did you mean `Conv`"),
        (top("operators = { native = [\"Abs\"], refused = [\"Abs\"] }"), "two lists"),
        (top("operators.all_of = [\"onnx\"]"), "not a domain"),
        (top("description = \"open"), "string"),
        (top("[[limits]]"), "missing field `reason`"),
        (limit("{ type_in = [\"float32\"] }"), "calls that type `float`"),
        (limit("{ attribute = \"stride\", above = 1 }"), "attribute `stride`"),
        (limit("{ not = { attribute = \"group\", rank = { above = 1 } } }"), "not for attributes"),
        (limit("{ input = 0 }"), "tests nothing"),
        (limit("{ input = 0, rank = {} }"), "a comparison needs"),
        (limit("{ input = -1, given = true }"), "-1"),
        (limit("{ input = 0, ranks = 1 }"), "unknown field `ranks`"),
        (("# later\nformat = 2\nnovelty = 1".to_owned(), 2), "reads format 1, not 2"),
        ((String::new(), 1), "format = 1"),
        (("format = 1".to_owned(), 1), "needs `[operators]`"),
        (("format = 1\nextends = \"tvn\"".to_owned(), 2), "did you mean `tvm`"),
        (("format = 1\nextends = \"gone.toml\"".to_owned(), 2), "gone.toml"),
        (("format = 1\nextends = \"./chip.toml\"".to_owned(), 2), "extends itself"),
    ] {
        for text in [text.clone(), format!("\u{feff}{}", text.replace('\n', "\r\n"))] {
            let folder = Folder::new();
            folder.write("chip.toml", &text);
            for command in ["targets chip.toml", "check m.onnx --target chip.toml"] {
                let outcome = folder.run(&format!("{command} --format json"));
                let message = outcome.json()["error"]["message"].as_str().unwrap().to_owned();
                assert_eq!(outcome.code, 2);
                assert!(message.starts_with(&format!("chip.toml:{line}: ")), "{text}\n{message}");
                assert!(message.contains(words), "{message}");
            }
        }
    }
}

#[test]
fn a_mistake_in_an_extended_file_names_that_file() {
    let folder = Folder::new();
    folder.write("a.toml", "format = 1\nextends = \"b.toml\"");
    folder.write("b.toml", "format = 1\n\nextends = \"a.toml\"");
    assert!(folder.run("targets a.toml").stderr.contains("b.toml:3: a.toml extends itself"));
    folder.write("b.toml", b"format = 1\n# caf\xe9");
    assert!(folder.run("targets a.toml").stderr.contains("b.toml: line 2 is not UTF-8"));
}

#[test]
fn each_condition_picks_the_nodes_that_it_describes() {
    let folder = Folder::new();
    folder.write(
        "m.onnxtxt",
        r#"<ir_version: 8, opset_import: ["" : 13]>
        g (float[1,4,6,8] x, float[n,8] v, int32[3] i) => (
          float[1,4,5,9] pad, float[1,4,6,8] leaky, float[1,4,6,8] soft, float[n,8] clip,
          float[1,2,6,8] split, float[1,2,6,8] rest, float[3,8] gather, int32[3] add, float[8] einsum
        ) <int64[8] p = {0, 0, -1, 0, 0, 0, 0, 1}, float low = {-inf}> {
          pad = Pad <mode = "edge"> (x, p)
          leaky = LeakyRelu <alpha = 0.1> (x)
          soft = Softmax <axis = 3> (x)
          clip = Clip (v, low)
          split, rest = Split <axis = 1> (x)
          gather = Gather (v, i)
          add = Add (i, i)
          einsum = Einsum <equation = "ij->j"> (v)
        }"#,
    );
    for (condition, nodes) in [
        (r#"attribute = "alpha", in = [0.1]"#, "leaky"),
        (r#"attribute = "mode", not_in = ["constant"]"#, "pad"),
        (r#"attribute = "axis", in = [-1]"#, ""),
        (r#"attribute = "axis", in = [-1], as_axes = true"#, "soft"),
        (r#"attribute = "axis", default = 1, above = 2"#, "soft"),
        (r#"attribute = "axis", default = 0, not_in = [0]"#, "soft split"),
        (r#"attribute = "equation", contains = "->""#, "einsum"),
        ("input = 1, below = 0", "pad clip"),
        ("input = 1, at = [-1], above = 0", "pad"),
        ("input = 1, at = [1, 3], not_in = [0]", ""),
        ("input = 1, uneven = true, length = { in = [8] }", "pad"),
        ("input = 1, constant = false", "gather add"),
        ("input = 1, given = false", "leaky soft split einsum"),
        ("infinite = true", "clip"),
        ("within = [-1, 1]", "pad"),
        (r#"type_in = ["int32"]"#, "gather add"),
        (r#"output = 0, type_not_in = ["float"]"#, "add"),
        ("input = 0, fixed_shape = false", "clip gather einsum"),
        ("input = 0, rank = { above = 1, below = 4 }", "clip gather einsum"),
        ("input = 0, size = { in = [6] }", "pad leaky soft split"),
        ("output = 0, axes = [2, -1], size = { in = [45] }", "pad"),
        ("input = 1, same_shape_as = 0", "add"),
        ("input = 1, same_type_as = 0", "clip add"),
        ("output = 0, same_rank_as = 1", "add"),
        ("outputs = { above = 1 }", "split"),
        ("inputs = { in = [2] }, opset = { in = [13] }", "pad clip gather add"),
        ("opset = { below = 13 }", ""),
        ("any = [{ infinite = true }, { outputs = { in = [2] } }]", "clip split"),
        ("not = { input = 0, size = { above = 3 } }", "add"),
    ] {
        let limit =
            format!("[[limits]]\nwhen = [{{ {condition} }}]\neffect = 'fallback'\nreason = ''");
        folder.write("chip.toml", format!("{EVERYTHING}{limit}"));
        let report = folder.run("check m.onnxtxt --target chip.toml --format json").json();
        let group = report["cpu_fallbacks"].as_array().unwrap().first();
        let found = group.map_or(Vec::new(), |group| strings(&group["nodes"], "output"));
        assert_eq!(found.join(" "), nodes, "{condition}");
    }
}

#[test]
fn targets_lists_and_describes_the_built_in_ones() {
    let folder = Folder::new();
    let names = strings(&folder.run("targets --format json").json()["targets"], "name");
    let place = |name: &str| names.iter().position(|it| it == name).unwrap();
    assert!(place("onnxruntime-1.9") < place("onnxruntime-1.10"));
    assert!(place("tensorrt-8.6") < place("tensorrt-10"));
    assert_eq!(folder.run("targets").stdout.lines().count(), names.len() + 1);
    let page = folder.run("targets tensorrt-7.2").stdout;
    assert!(page.contains("only documented") && page.contains("has no cubic Resize"), "{page}");
}

#[test]
fn the_manual_s_example_loads() {
    let page = fs::read_to_string(repository().join("docs/profiles.md")).unwrap();
    let folder = Folder::new();
    folder.write("chip.toml", page.split("```toml").nth(1).unwrap().split("```").next().unwrap());
    assert!(folder.run("targets chip.toml").stdout.contains("accelerates kernels up to 5x5"));
}
