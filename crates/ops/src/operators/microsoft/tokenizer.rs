//! Tokenizer, which skl2onnx writes for scikit-learn's vectorisers of text.

use std::ops::Range;

use onnxsmith_tensor::Text;
use regex_automata::meta::Regex;
use regex_automata::{Anchored, Input, MatchKind};

use crate::operators::prelude::*;
use crate::operators::text::{decode, exact_text, padded_rows, re2};

#[derive(Clone, Debug)]
pub struct Tokenizer {
    cut: Cut,
    /// Each row goes between the characters STX and ETX.
    marks: bool,
    padding: String,
    least_chars: usize,
}

#[derive(Clone, Debug)]
enum Cut {
    Characters,
    Matches(Pattern),
    /// Each in turn cuts the pieces that the earlier ones have left.
    Separators(Vec<Pattern>),
}

/// Of the matches that start first it takes the longest, for which the crate needs two searches.
#[derive(Clone, Debug)]
struct Pattern {
    first: Regex,
    longest: Regex,
}

impl Pattern {
    fn new(text: &str) -> Result<Pattern> {
        let invalid = |cause: &dyn ToString| {
            fault!(Form, "the pattern is not valid in RE2's syntax: {}", cause.to_string())
        };
        let translated = re2::translate(text).map_err(|cause| invalid(&cause))?;
        let build = |kind| {
            let made =
                Regex::builder().configure(Regex::config().match_kind(kind)).build(&translated);
            made.map_err(|error| fault!(Unsupported, "its pattern cannot be used: {error}"))
        };
        Ok(Pattern { first: build(MatchKind::LeftmostFirst)?, longest: build(MatchKind::All)? })
    }

    fn find(&self, text: &str, from: usize) -> Option<Range<usize>> {
        let rest = |start| Input::new(text).range(start..);
        let start = (from <= text.len()).then(|| self.first.find(rest(from)))??.start();
        Some(start..self.longest.search_half(&rest(start).anchored(Anchored::Yes))?.offset())
    }
}

fn next_char(text: &str, at: usize) -> usize {
    at + text[at..].chars().next().map_or(1, char::len_utf8)
}

impl Tokenizer {
    fn is_long(&self, token: &str) -> bool {
        token.chars().count() >= self.least_chars
    }

    fn tokens<'a>(&self, text: &'a str) -> Vec<&'a str> {
        match &self.cut {
            Cut::Characters => text.split_inclusive(|_| true).collect(),
            Cut::Matches(pattern) => self.matches(pattern, text),
            Cut::Separators(patterns) => patterns.iter().fold(vec![text], |pieces, pattern| {
                pieces.into_iter().flat_map(|piece| self.between(pattern, piece)).collect()
            }),
        }
    }

    fn matches<'a>(&self, pattern: &Pattern, text: &'a str) -> Vec<&'a str> {
        let (mut tokens, mut from) = (Vec::new(), 0);
        while let Some(found) = pattern.find(text, from) {
            let token = Some(&text[found.clone()]).filter(|it| self.is_long(it));
            from = token.map_or_else(|| next_char(text, found.start), |_| found.end);
            tokens.extend(token);
        }
        tokens
    }

    fn between<'a>(&self, pattern: &Pattern, text: &'a str) -> Vec<&'a str> {
        let (mut pieces, mut from) = (Vec::new(), 0);
        while let Some(found) = pattern.find(text, from) {
            pieces.push(&text[from..found.start]);
            from = if found.is_empty() { next_char(text, found.end) } else { found.end };
        }
        pieces.into_iter().chain(text.get(from..)).filter(|it| self.is_long(it)).collect()
    }
}

impl Operator for Tokenizer {
    fn read(node: &mut Reader) -> Result<Self> {
        let separators = node.texts("separators").unwrap_or_default();
        let separators = separators.iter().map(decode).collect::<Result<Vec<_>>>()?;
        let cut = match (&separators[..], exact_text(node, "tokenexp")?.as_deref()) {
            ([""], _) | ([], Some(".")) => Cut::Characters,
            ([], None | Some("")) => {
                return Err(fault!(Form, "it needs `separators` or `tokenexp`"));
            }
            ([], Some(pattern)) => Cut::Matches(Pattern::new(pattern)?),
            _ => Cut::Separators(separators.into_iter().map(Pattern::new).collect::<Result<_>>()?),
        };
        let least = node.int("mincharnum").unwrap_or(1);
        let is_possible = least == 1 || least > 1 && !matches!(cut, Cut::Characters);
        ensure!(is_possible, Form, "its `mincharnum` cannot be {least}");
        Ok(Tokenizer {
            cut,
            marks: node.flag("mark").unwrap_or(false),
            padding: exact_text(node, "pad_value")?.unwrap_or_default(),
            least_chars: least as usize,
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let shape = inputs[0].dims()?;
        ensure!(matches!(shape.len(), 1 | 2), Operands, "its texts must have one axis or two");
        Ok(vec![Fact::new(DType::String, [shape, &[Dim::unknown()]].concat())])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let rows = inputs[0].as_slice::<Text>()?.iter().map(|text| Ok(self.tokens(decode(text)?)));
        let mut rows = rows.collect::<Result<Vec<_>>>()?;
        if self.marks && rows.iter().any(|row| !row.is_empty()) {
            rows.iter_mut().for_each(|row| *row = [&["\u{2}"], &row[..], &["\u{3}"]].concat());
        }
        Ok(vec![padded_rows(&inputs[0], &rows, &self.padding, job)?])
    }
}
