//! `explain`, for the messages of other tools.

mod support;

use std::fs::{self, File};

use support::{Folder, Outcome, repository};

#[test]
fn each_message_gets_one_cause_and_commands_that_exist() {
    let folder = Folder::new();
    let table = fs::read_to_string(repository().join("tests/messages.tsv")).unwrap();
    for (words, message) in table.lines().filter_map(|line| line.split_once('\t')) {
        let outcome = Outcome::of(folder.command().args(["explain", message, "--format", "json"]));
        let report = outcome.json();
        assert!(outcome.code == 0 && outcome.stdout.contains(words), "{message}\n{report}");
        assert_eq!(report["explanations"].as_array().unwrap().len(), 1, "{report}");
        let explanation = &report["explanations"][0];
        assert!(explanation["code"].as_str().is_none_or(|code| onnxsmith::explain(code).is_ok()));
        for command in explanation["commands"].as_array().unwrap() {
            let mut words = command.as_str().unwrap().split(' ').skip_while(|&it| it != "--target");
            let is_target =
                |name: &str| name.ends_with("X.Y") || onnxsmith::targets().contains(&name);
            assert!(words.nth(1).is_none_or(is_target), "{command}");
        }
    }
}

#[test]
fn a_log_may_be_wrapped_coloured_and_hold_several_messages() {
    let folder = Folder::new();
    folder.write(
        "log",
        b"\xff\r\nUnrecognized\r\n  attribute: \x1b[1;31mspatial\x1b[0m\r\nUnsupported SM",
    );
    let log = File::open(folder.path("log")).unwrap();
    let text = Outcome::of(folder.command().args(["explain", "-"]).stdin(log)).stdout;
    assert!(
        text.contains("run: onnxsmith fix") && text.contains("run: onnxsmith doctor"),
        "{text}"
    );
    assert_eq!(folder.run("explain Unsupported SM").code, 0);
}

#[test]
fn an_unknown_message_is_not_guessed_at() {
    let outcome = Folder::new().run("explain something went wrong");
    assert!(outcome.code == 1 && outcome.stderr.contains("not known"));
}
