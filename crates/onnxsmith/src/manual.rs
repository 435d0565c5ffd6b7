//! What each rule and each diagnostic code means.

use onnxsmith_rewrite::Rule;
use onnxsmith_rewrite::simplify::SIMPLIFICATIONS;

use crate::Error;

/// The manual's page on the codes that come from no rule. Each has a row in one of its tables.
const PAGE: &str = include_str!("diagnostics.md");

fn rules() -> impl Iterator<Item = &'static Rule> {
    onnxsmith_repair::RULES.iter().chain(onnxsmith_rewrite::RULES).copied()
}

/// Each code, with the other cells of its row.
fn rows() -> impl Iterator<Item = (&'static str, &'static str)> {
    PAGE.lines().filter_map(|line| line.strip_prefix("| `")?.split_once("` |"))
}

/// The name of every rule and every diagnostic code, sorted.
pub fn codes() -> Vec<&'static str> {
    let mut codes: Vec<_> = rules()
        .map(|rule| rule.name)
        .chain(SIMPLIFICATIONS.iter().map(|rule| rule.name))
        .chain(rows().map(|row| row.0))
        .collect();
    codes.sort_unstable();
    codes.dedup();
    codes
}

/// The manual's text on one of the [`codes`], in Markdown.
pub fn explain(code: &str) -> Result<String, Error> {
    let of_rule = |rule: &Rule| {
        let quotes =
            rule.elsewhere.iter().map(|(tool, words)| format!("\n\n{tool} says: `{words}`"));
        rule.manual.to_owned() + &quotes.collect::<String>()
    };
    let of_row = |(_, cells): (_, &str)| {
        let cells = cells.split('|').map(str::trim).filter(|cell| !cell.is_empty());
        cells.map(|cell| format!("{cell}.")).collect::<Vec<_>>().join("\n\nFix: ")
    };
    let texts: Vec<_> = (rules().filter(|rule| rule.name == code).map(of_rule))
        .chain(
            SIMPLIFICATIONS
                .iter()
                .filter(|rule| rule.name == code)
                .map(|rule| rule.manual.to_owned()),
        )
        .chain(rows().filter(|row| row.0 == code).map(of_row))
        .collect();
    if !texts.is_empty() {
        return Ok(texts.join("\n\n"));
    }
    let shares_a_word =
        |known: &&str| code.split(['-', '_']).any(|it| it.len() > 3 && known.contains(it));
    let hint = match codes().into_iter().filter(shares_a_word).collect::<Vec<_>>() {
        similar if similar.is_empty() => "`onnxsmith explain` lists them".to_owned(),
        similar => format!("similar ones are {}", similar.join(", ")),
    };
    Err(Error::usage(format!("there is no rule or diagnostic code {code:?}; {hint}")))
}
