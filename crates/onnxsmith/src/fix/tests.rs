//! Rules that are broken on purpose, to show that verification catches them.

use std::fs;

use onnxsmith_graph::ValueId;
use onnxsmith_ops::Builder;
use onnxsmith_ops::operators::{Binary, Clip, Softmax, Unary};
use onnxsmith_rewrite::{Finding, Scope, Site};

use super::*;
use crate::Status;

fn rule(name: &'static str, find: fn(&Site) -> Option<Finding>) -> Rule {
    Rule { name, scope: Scope::Always, manual: "", elsewhere: &[], find }
}

fn model(signature: &str, body: &str) -> String {
    format!("<ir_version: 9, opset_import: [\"\" : 20]> test {signature} {{ {body} }}")
}

/// Fixes a file with one more rule than usual, both in place and to a new file.
fn fix_with(extra: &Rule, text: &str) -> Result<Report, Error> {
    let folder = tempfile::tempdir().unwrap();
    let (input, output) = (folder.path().join("in.onnxtxt"), folder.path().join("out.onnx"));
    fs::write(&input, text).unwrap();
    let options = Options { opset: Some(11), ..Options::default() };
    let rules = [vec![extra], pipeline::rules_for(&options).unwrap()].concat();
    let outcome = fix_file_by(&rules, &input, &output, &options);
    if outcome.is_err() {
        assert!(fix_file_by(&rules, &input, &input, &options).is_err());
        assert_eq!(fs::read_to_string(&input).unwrap(), text);
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1, "a file was written");
    }
    outcome
}

fn refusal(extra: &Rule, text: &str) -> String {
    let error = fix_with(extra, text).expect_err("the rule got through");
    let report = error.report().unwrap();
    assert_eq!(report.verification.as_ref().unwrap().status, Status::Differs);
    report.diagnostics.last().unwrap().message.clone()
}

/// Replaces each `operator` of the original by what `build` makes of its first operand.
fn swap(
    site: &Site,
    operator: &str,
    build: impl FnOnce(&mut Builder, ValueId) -> onnxsmith_ops::Result<ValueId>,
) -> Option<Finding> {
    let x = site.node.input(0).filter(|_| site.node.is(operator) && site.node.opset == Some(20))?;
    site.replace(|b| Ok(vec![build(b, x)?])).ok().map(Finding::tidy)
}

#[test]
fn a_wrong_rule_is_named_among_right_ones_and_nothing_is_written() {
    let broken =
        rule("hard-swish-as-relu", |site| swap(site, "HardSwish", |b, x| b.add(Unary::Relu, [x])));
    let text = model(
        "(float[N,6] x) => (float[N,6] y)",
        "a = Gelu (x) [act] b = HardSwish (a) y = Gelu (b)",
    );
    let message = refusal(&broken, &text);
    assert!(message.contains("the rule `hard-swish-as-relu`"), "{message}");
    assert!(message.contains("\"act\"") && message.contains("the tensor b differs"), "{message}");
}

#[test]
fn a_rule_that_is_wrong_only_for_large_inputs_is_caught() {
    let broken = rule("abs-saturates", |site| {
        swap(site, "Abs", |b, x| {
            let (magnitude, zero, cap) =
                (b.add(Unary::Abs, [x])?, b.scalar(0, x)?, b.scalar(50, x)?);
            b.add(Clip, [magnitude, zero, cap])
        })
    });
    assert!(
        refusal(&broken, &model("(float[8] x) => (float[8] y)", "y = Abs (x)"))
            .contains("`abs-saturates`")
    );
}

#[test]
fn a_rule_that_is_wrong_only_for_some_sizes_is_caught() {
    let broken = rule("flatten-the-batch", |site| {
        swap(site, "Softmax", |b, x| b.add(Softmax { axis: 0, flatten: true }, [x]))
    });
    assert!(
        refusal(&broken, &model("(float[N,4] x) => (float[N,4] y)", "y = Softmax (x)"))
            .contains("`flatten-the-batch`")
    );
}

#[test]
fn a_rule_that_changes_a_shape_is_caught() {
    let broken = rule("extra-axis", |site| {
        swap(site, "Neg", |b, x| b.append_axes(x, 1).and_then(|x| b.add(Unary::Neg, [x])))
    });
    assert!(
        refusal(&broken, &model("(float[3] x) => (float[] y)", "y = Neg (x)"))
            .contains("is float[3,1], not float[3]")
    );
}

#[test]
fn a_wrong_rule_is_caught_in_front_of_a_node_that_cannot_be_run() {
    let broken =
        rule("tanh-as-sigmoid", |site| swap(site, "Tanh", |b, x| b.add(Unary::Sigmoid, [x])));
    let text =
        model("(float[N,3] x) => (float[N,3] y)", "a = Tanh (x) y = com.microsoft.SampleOp (a)");
    let text = text.replace(": 20]", r#": 20, "com.microsoft" : 1]"#);
    assert!(refusal(&broken, &text).contains("`tanh-as-sigmoid`"));
}

#[test]
fn a_wrong_rule_is_caught_in_a_branch_that_no_input_takes() {
    let broken =
        rule("tanh-as-sigmoid", |site| swap(site, "Tanh", |b, x| b.add(Unary::Sigmoid, [x])));
    let body = "differs = Less (x, x) y = If (differs) <
        then_branch = rare () => (float[1] a) { a = Tanh (x) },
        else_branch = usual () => (float[1] b) { b = Neg (x) }>";
    assert!(
        refusal(&broken, &model("(float[1] x) => (float[1] y)", body))
            .contains("`tanh-as-sigmoid`")
    );
}

#[test]
fn a_wrong_rule_is_caught_in_one_of_many_branches_that_no_input_takes() {
    let broken =
        rule("tanh-as-sigmoid", |site| swap(site, "Tanh", |b, x| b.add(Unary::Sigmoid, [x])));
    let chain = |odd_one: &str| {
        let link = |at: usize| {
            let (operator, next) = (if at == 30 { odd_one } else { "HardSwish" }, at + 1);
            format!(
                "t{next} = If (differs) <
                then_branch = rare () => (float[1] a{at}) {{ b{at} = {operator} (x) a{at} = Add (b{at}, t{at}) }},
                else_branch = usual () => (float[1] c{at}) {{ c{at} = Neg (t{at}) }}> "
            )
        };
        let body = "differs = Less (x, x) t0 = Neg (x) ".to_owned()
            + &String::from_iter((0..40).map(link));
        model("(float[1] x) => (float[1] t40)", &body)
    };
    let verification = fix_with(&broken, &chain("HardSwish")).unwrap().verification;
    assert_eq!(verification.unwrap().status, Status::Verified);
    assert!(refusal(&broken, &chain("Tanh")).contains("`tanh-as-sigmoid`"));
}

#[test]
fn rounding_that_the_model_amplifies_is_verified_patch_by_patch() {
    let harmless = rule("there-and-back", |site| {
        swap(site, "Identity", |b, x| {
            b.with_scalar(Binary::MUL, x, 0.3)
                .and_then(|scaled| b.with_scalar(Binary::DIV, scaled, 0.3))
        })
    });
    let text = model("(float[64] x) => (float[64] y)", "a = Identity (x) y = Sub (a, x)");
    let verification = fix_with(&harmless, &text).unwrap().verification.unwrap();
    assert_eq!(verification.status, Status::VerifiedPatchByPatch);
    assert!(verification.largest_difference.unwrap() > 2e-4);
}

#[test]
fn a_rule_that_never_settles_is_stopped() {
    let restless = rule("restless", |site| {
        let x = site.node.input(0).filter(|_| site.node.is("Neg"))?;
        site.replace(|b| b.add_all(Unary::Neg, [x])).ok().map(Finding::tidy)
    });
    let error =
        fix_with(&restless, &model("(float[3] x) => (float[3] y)", "y = Neg (x)")).unwrap_err();
    assert!(error.to_string().contains("`restless` does not settle"), "{error}");
}
