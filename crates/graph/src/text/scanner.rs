//! The tokens of the textual syntax.

use std::str::FromStr;

use onnxsmith_ambient::limits;

use super::is_float_word;
use crate::name::quote_string;
use crate::proto::wire::Problem;

/// Where and why a text is not a model. Lines and columns count from 1.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}, column {column}: {message}")]
pub struct ParseError {
    pub line: usize,
    pub column: usize,
    pub message: String,
}

pub(super) type Result<T> = std::result::Result<T, ParseError>;

/// A position in the text. It is always at a token, since blanks are skipped after each.
#[derive(Clone, Copy)]
pub(super) struct Scanner<'a> {
    text: &'a str,
    rest: &'a str,
    depth: usize,
}

impl<'a> Scanner<'a> {
    pub(super) fn new(text: &'a str) -> Scanner<'a> {
        let text = text.strip_prefix('\u{feff}').unwrap_or(text);
        let mut scanner = Scanner { text, rest: text, depth: 0 };
        scanner.advance(0);
        scanner
    }

    fn advance(&mut self, length: usize) {
        self.rest = self.rest[length..].trim_ascii_start();
        while self.at("#") {
            self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest.trim_ascii_start());
        }
    }

    pub(super) fn error(&self, message: String) -> ParseError {
        let before = &self.text[..self.text.len() - self.rest.len()];
        let column = before.chars().rev().take_while(|&c| c != '\n').count() + 1;
        ParseError { line: before.matches('\n').count() + 1, column, message }
    }

    pub(super) fn expected(&self, what: &str) -> ParseError {
        let token = [self.word(), self.numeral()].into_iter().find(|token| !token.is_empty());
        let found: String = match token {
            Some(token) => token.chars().take(40).collect(),
            None => self.rest.chars().take(1).collect(),
        };
        let found = if self.at_end() { "the end of the text".into() } else { quote_string(&found) };
        self.error(format!("expected {what}, found {found}"))
    }

    pub(super) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth > limits::NESTING.get() {
            return Err(self.error(Problem::TooDeep.to_string()));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    pub(super) fn at_end(&self) -> bool {
        self.rest.is_empty()
    }

    pub(super) fn at(&self, token: &str) -> bool {
        self.rest.starts_with(token)
    }

    pub(super) fn eat(&mut self, token: &str) -> bool {
        let found = self.at(token);
        if found {
            self.advance(token.len());
        }
        found
    }

    pub(super) fn expect(&mut self, token: &str) -> Result<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    /// Items with commas between them, within the two given brackets.
    pub(super) fn list(
        &mut self,
        brackets: &str,
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (open, close) = brackets.split_at(1);
        self.expect(open)?;
        while !self.eat(close) {
            item(self)?;
            if !self.eat(",") && !self.at(close) {
                return Err(self.expected(&format!("`,` or `{close}`")));
            }
        }
        Ok(())
    }

    /// The identifier that comes next, or nothing.
    pub(super) fn word(&self) -> &'a str {
        if self.rest.starts_with(|c: char| c.is_ascii_digit()) {
            return "";
        }
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
        &self.rest[..self.rest.bytes().take_while(is_part).count()]
    }

    pub(super) fn take_word(&mut self) -> &'a str {
        let word = self.word();
        self.advance(word.len());
        word
    }

    pub(super) fn at_name(&self) -> bool {
        self.at("\"") || !self.word().is_empty()
    }

    /// An identifier or a string.
    pub(super) fn name(&mut self, what: &str) -> Result<String> {
        match self.word() {
            _ if self.at("\"") => self.string(),
            "" => Err(self.expected(what)),
            _ => Ok(self.take_word().to_owned()),
        }
    }

    /// A backslash makes the next character literal. There are no other escapes.
    pub(super) fn string(&mut self) -> Result<String> {
        let mut chars =
            self.rest.strip_prefix('"').ok_or_else(|| self.expected("a string"))?.chars();
        let mut text = String::new();
        while let Some(c) = chars.next() {
            match c {
                '\\' => text.extend(chars.next()),
                '"' => {
                    self.advance(self.rest.len() - chars.as_str().len());
                    return Ok(text);
                }
                _ => text.push(c),
            }
        }
        Err(self.error("expected `\"` to close this string".into()))
    }

    /// The number that comes next, or nothing.
    pub(super) fn numeral(&self) -> &'a str {
        let unsigned = Scanner { rest: self.rest.strip_prefix('-').unwrap_or(self.rest), ..*self };
        let length = if is_float_word(unsigned.word()) {
            unsigned.word().len()
        } else if unsigned.rest.starts_with(|c: char| c.is_ascii_digit()) {
            unsigned.rest.bytes().take_while(|byte| b"0123456789.eE+-".contains(byte)).count()
        } else {
            return "";
        };
        &self.rest[..self.rest.len() - unsigned.rest.len() + length]
    }

    pub(super) fn number<T: FromStr>(&mut self, what: &str) -> Result<T> {
        let numeral = self.numeral();
        let value = numeral.parse().map_err(|_| self.expected(what))?;
        self.advance(numeral.len());
        Ok(value)
    }

    pub(super) fn int(&mut self) -> Result<i64> {
        self.number("a 64-bit integer")
    }

    pub(super) fn float<T: FromStr + Copy + Into<f64>>(&mut self) -> Result<T> {
        let start = *self;
        let value: T = self.number("a number")?;
        if value.into().is_infinite() && start.numeral().contains(|c: char| c.is_ascii_digit()) {
            return Err(start.expected("a number within the range of its type"));
        }
        Ok(value)
    }
}
