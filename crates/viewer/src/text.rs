//! Text from a model, made fit to show.

use onnxsmith_graph::{is_utf8, quote_name};

const MOST_CHARS: usize = 1000;

/// Spells out what XML forbids, what is invisible, and what would turn the text around.
pub(crate) fn shown(text: &str) -> String {
    let is_unfit = |c: char| {
        c.is_control()
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut fit = String::new();
    for c in text.chars().take(MOST_CHARS) {
        match c {
            ' '..='~' => fit.push(c),
            _ if is_unfit(c) => fit.extend(c.escape_default()),
            _ if is_utf8(&c.to_string()) => fit.push(c),
            _ => fit += quote_name(&c.to_string()).trim_matches('"'),
        }
    }
    fit + if text.chars().nth(MOST_CHARS).is_some() { "…" } else { "" }
}

/// Leaves out the middle, since names differ most at their ends.
pub(crate) fn shortened(text: &str, most: usize) -> String {
    let chars: Vec<char> = shown(text).chars().collect();
    if chars.len() <= most {
        return chars.into_iter().collect();
    }
    let (head, tail) = (&chars[..most / 2], &chars[chars.len() - (most - 1) / 2..]);
    head.iter().chain(&['…']).chain(tail).collect()
}

/// A generous guess in pixels, since the reader's font is not known.
pub(crate) fn width(text: &str, font_size: u32) -> u32 {
    let hundredths = |c: char| match c {
        'i' | 'j' | 'l' | 'I' | '.' | ',' | ' ' | '·' | ':' => 33,
        'f' | 'r' | 't' | '/' | '(' | ')' | '[' | ']' => 45,
        'm' | 'w' | 'M' | 'W' | '…' | '%' | '\u{1100}'.. => 100,
        'A'..='Z' | '×' => 73,
        _ => 63,
    };
    text.chars().map(hundredths).sum::<u32>() * font_size / 100
}

pub(crate) fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Four significant digits.
pub(crate) fn number(value: f64) -> String {
    let rounded: f64 = format!("{value:.3e}").parse().unwrap_or(value);
    match rounded.abs() {
        0.0 => "0".to_owned(),
        _ if value.fract() == 0.0 && value.abs() < 1e9 => value.to_string(),
        1e-4..1e6 => rounded.to_string(),
        _ => format!("{rounded:e}"),
    }
}
