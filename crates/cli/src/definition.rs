//! The whole command line: the arguments, with the examples and the flags of the limits.

use std::ffi::OsString;

use clap::{Arg, CommandFactory, FromArgMatches};
use onnxsmith::InputShape;
use onnxsmith_ambient::limits;

use crate::arguments::Arguments;

/// One to a line, each starting with its command.
const EXAMPLES: &str = include_str!("examples.txt");

pub(crate) fn command() -> clap::Command {
    let flag = |limit: &&'static limits::Limit| {
        Arg::new(limit.flag)
            .long(limit.flag)
            .env(limit.variable)
            .hide_env_values(true)
            .value_name("N")
            .value_parser(|text: &str| limit.parse(text))
            .help(format!("{} [default: {}]", limit.help, limit.default))
            .help_heading("Limits")
            .global(true)
    };
    let with_examples = |command: clap::Command| {
        let own = EXAMPLES.lines().filter(|it| it.split(' ').next() == Some(command.get_name()));
        let lines: String = own.map(|line| format!("\n  onnxsmith {line}")).collect();
        // Only the help of the program itself lists the limits.
        let limits = limits::ALL.iter().map(|limit| flag(limit).hide(true));
        command.after_help(format!("Examples:{lines}")).args(limits)
    };
    Arguments::command().args(limits::ALL.iter().map(flag)).mut_subcommands(with_examples)
}

/// It also puts the limits into force.
pub(crate) fn parse(words: Vec<OsString>) -> Arguments {
    let matches = command().get_matches_from(join_spaced_shapes(words));
    for limit in limits::ALL {
        matches.get_one(limit.flag).inspect(|&&value| limit.set(value));
    }
    Arguments::from_arg_matches(&matches).unwrap_or_else(|error| error.exit())
}

/// Turns `--input-shape NAME 1x3x224x224`, as Horizon's tools spell it, into one value.
fn join_spaced_shapes(mut words: Vec<OsString>) -> Vec<OsString> {
    let is_bare_shape =
        |word: &str| !word.contains(['=', ':']) && word.parse::<InputShape>().is_ok();
    let mut index = 0;
    // What follows `--` is another tool's command, for `reduce`.
    while index + 2 < words.len() && words[index] != "--" {
        if words[index] == "--input-shape" && words[index + 2].to_str().is_some_and(is_bare_shape) {
            let shape = words.remove(index + 2);
            words[index + 1].extend(["=".into(), shape]);
        }
        index += 1;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_words_of_another_tool_are_left_as_they_are() {
        let line = "onnxsmith reduce m.onnx -o s.onnx -- hb_mapper {} --input-shape data 1x3x8x8";
        let words: Vec<_> = line.split(' ').map(OsString::from).collect();
        assert_eq!(join_spaced_shapes(words.clone()), words);
    }

    #[test]
    fn every_command_has_examples_that_it_takes() {
        command().debug_assert();
        for subcommand in command().get_subcommands() {
            let help = subcommand.get_after_help().unwrap().to_string();
            assert!(help.lines().count() > 1, "{}", subcommand.get_name());
            for line in help.lines().skip(1) {
                let words = line.split(" >").next().unwrap().split_whitespace();
                assert!(command().try_get_matches_from(words).is_ok(), "{line}");
            }
        }
    }
}
