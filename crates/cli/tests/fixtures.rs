//! Runs `fix` on every fixture in `tests/fixtures`. `docs/development.md` has their format.

mod support;

use std::fs;
use std::path::Path;

use libtest_mimic::{Arguments, Trial};

use onnxsmith_rewrite::Rule;
use support::{Folder, is_updating, repository};

const EXPECTED: &str = "--- expected\n";

/// The rules that only tidy.
const UNREPORTED: &[&str] = &["fold-constants", "negated-condition", "rounded-coordinate"];

fn main() {
    let root = repository().join("tests/fixtures");
    let list = |folder: &Path| fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut trials = vec![Trial::test("every_rule_has_fixtures_and_a_current_manual", || {
        check_rules();
        check_simplifications();
        Ok(())
    })];
    for path in list(&root).flat_map(|folder| list(&folder)) {
        let name = path.strip_prefix(&root).unwrap().with_extension("");
        trials.push(Trial::test(name.to_string_lossy(), move || {
            check_fixture(&path);
            Ok(())
        }));
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}

fn check_fixture(path: &Path) {
    let text = fs::read_to_string(path).unwrap();
    let (source, expected) = text.split_once(EXPECTED).unwrap_or((&text, ""));
    let flags = source.lines().find_map(|line| line.strip_prefix("# flags:")).unwrap_or_default();
    let folder = Folder::new();
    folder.write("model.onnxtxt", source.split("--- intended\n").next().unwrap());

    let profile: Vec<_> = source.lines().filter_map(|it| it.strip_prefix("# chip.toml:")).collect();
    folder.write("chip.toml", profile.join("\n"));

    // Portable kernels give the same last bits on every machine.
    let fix = |input: &str, output: &str| {
        folder.run_on("portable", &format!("fix {input} -o {output} {flags}"))
    };
    let first = fix("model.onnxtxt", "fixed.onnxtxt");
    let result = fs::read_to_string(folder.path("fixed.onnxtxt")).ok();
    // What accepting new expected text must not be able to change.
    let name = path.file_name().unwrap().to_string_lossy();
    let (is_refused, is_unverified) =
        (name.starts_with("refused_"), name.starts_with("unverified_"));
    assert_eq!(first.stderr.contains("[not-verified]"), is_unverified, "{}", first.stderr);
    assert!(!first.stderr.contains("this is a bug"), "{}", first.stderr);
    let rule = all_rules().find(|rule| path.parent().unwrap().ends_with(rule.name));
    if let Some(rule) = rule.filter(|rule| !UNREPORTED.contains(&rule.name)) {
        assert!(first.stderr.contains(&format!("[{}]", rule.name)), "{}", first.stderr);
    }
    assert_eq!((first.code, result.is_none()), (is_refused.into(), is_refused), "{}", first.stderr);
    if let Some(result) = &result {
        let flags = flags.split("--assume-opset").next().unwrap();
        let check = folder.run(&format!("check fixed.onnxtxt {flags}"));
        assert_eq!(check.code, 0, "the result has errors:\n{}", check.stderr);
        assert_eq!(folder.run(&format!("fix fixed.onnxtxt -o again.onnxtxt {flags}")).code, 0);
        assert_eq!(
            fs::read_to_string(folder.path("again.onnxtxt")).unwrap(),
            *result,
            "the rules do not settle"
        );
    }

    let actual =
        first.stderr + &result.map_or(String::new(), |result| format!("--- result\n{result}"));
    if is_updating() {
        fs::write(path, format!("{source}{EXPECTED}{actual}")).unwrap();
    } else {
        assert!(actual == expected, "set UPDATE_EXPECTED=1 to accept this:\n{actual}");
    }
}

fn all_rules() -> impl Iterator<Item = &'static Rule> {
    onnxsmith_repair::RULES.iter().chain(onnxsmith_rewrite::RULES).copied()
}

fn check_rules() {
    let mut manual = "# Rules\n\nEach section is generated from the rule's source file. [Diagnostics](diagnostics.md) has the other codes.\n".to_owned();
    for rule in all_rules() {
        assert!(
            repository().join("tests/fixtures").join(rule.name).is_dir(),
            "{} has no fixtures",
            rule.name
        );
        manual += &format!("\n## {}\n\n{}\n", rule.name, rule.manual);
        manual.extend(
            rule.elsewhere.iter().map(|(tool, words)| format!("\n{tool} says: `{words}`\n")),
        );
    }
    check_page("docs/rules.md", &manual);
}

/// The page ends with a section for each simplification.
fn check_simplifications() {
    const HEADING: &str = "\n## Simplifications\n";
    let page = fs::read_to_string(repository().join("docs/simplify.md")).unwrap();
    let mut manual = page.split(HEADING).next().unwrap().to_owned() + HEADING;
    for rule in onnxsmith_rewrite::simplify::SIMPLIFICATIONS {
        let mark = if rule.fuses { " (fuses)" } else { "" };
        manual += &format!("\n### {}{mark}\n\n{}\n", rule.name, rule.manual);
    }
    check_page("docs/simplify.md", &manual);
}

fn check_page(name: &str, manual: &str) {
    let page = repository().join(name);
    if is_updating() {
        fs::write(&page, manual).unwrap();
    }
    assert!(fs::read_to_string(page).unwrap() == manual, "{name} is stale; set UPDATE_EXPECTED=1");
}
