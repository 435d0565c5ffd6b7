//! The little that must be known of Python's grammar: where brackets are needed, and where a line may break.
//!
//! It relies on the printers' habit of a space on both sides of every binary operator.

pub(super) const WIDTH: usize = 100;
const SIGN: u8 = 12;
const ATOM: u8 = 14;
const COMPARISON: u8 = 5;

/// How tightly a binary operator binds.
fn strength(word: &str) -> Option<u8> {
    Some(match word {
        "if" | "else" => 1,
        "or" => 2,
        "and" => 3,
        "not" => 4,
        "==" | "!=" | "<" | ">" | "<=" | ">=" | "is" => COMPARISON,
        "|" => 6,
        "^" => 7,
        "&" => 8,
        "<<" | ">>" => 9,
        "+" | "-" => 10,
        "*" | "/" | "//" | "%" | "@" => 11,
        "**" => 13,
        _ => return None,
    })
}

/// The pieces between the separators that are outside all brackets.
fn split_outside(text: &str, separator: char) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    text.split(move |c| {
        depth += i32::from("([{".contains(c)) - i32::from(")]}".contains(c));
        depth == 0 && c == separator
    })
}

/// Whether an expression would come apart between these two parts of a line.
pub(super) fn needs_brackets(before: &str, expression: &str, after: &str) -> bool {
    let loosest = split_outside(expression, ' ').filter_map(strength).min().unwrap_or(ATOM);
    let own = if expression.starts_with(['-', '~']) { loosest.min(SIGN) } else { loosest };
    let left = match before.strip_suffix(' ') {
        Some(rest) => rest.rsplit(' ').next().and_then(strength).map_or(0, |it| it + 1),
        None if before.ends_with(['-', '~', '*']) => ATOM,
        None => 0,
    };
    let right = match after.strip_prefix(' ').and_then(|rest| strength(rest.split(' ').next()?)) {
        Some(grouping_otherwise @ (1 | COMPARISON | 13)) => grouping_otherwise + 1,
        Some(strength) => strength,
        None if after.starts_with(['.', '[', '(']) => ATOM,
        None => 0,
    };
    own < left.max(right)
}

/// The places of the longest pair of outermost brackets.
fn longest_brackets(text: &str) -> Option<(usize, usize)> {
    let (mut open, mut pairs) = (Vec::new(), Vec::new());
    for (at, c) in text.char_indices() {
        match c {
            '(' | '[' => open.push(at),
            ')' | ']' => {
                pairs.extend(open.pop().filter(|_| open.is_empty()).map(|from| (from, at)))
            }
            _ => {}
        }
    }
    pairs.into_iter().max_by_key(|(from, to)| to - from).filter(|(from, to)| to - from > 1)
}

/// A statement at a depth of indentation, on several lines if it is too long for one.
pub(super) fn wrapped(depth: usize, text: &str) -> String {
    let indent = "    ".repeat(depth);
    let brackets = longest_brackets(text).filter(|_| indent.len() + text.len() > WIDTH);
    let Some((from, to)) = brackets else { return format!("{indent}{text}\n") };
    let inside = &text[from + 1..to];
    let pieces: Vec<_> =
        split_outside(inside, ',').map(str::trim).filter(|it| !it.is_empty()).collect();
    // A comma after the only piece would make a tuple.
    let middle = match pieces.len() < 2 || indent.len() + 4 + inside.len() <= WIDTH {
        true => wrapped(depth + 1, inside),
        false => pieces.iter().map(|piece| wrapped(depth + 1, &format!("{piece},"))).collect(),
    };
    format!("{indent}{}\n{middle}{indent}{}\n", &text[..=from], &text[to..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn brackets_go_where_the_meaning_would_change() {
        let changing = [
            ("a - ", "b + c", ""),
            ("a * ", "b * c", ""),
            ("", "a + b", " * c"),
            ("", "-a", " ** 2"),
            ("", "a ** b", " ** 2"),
            ("", "a < b", " == c"),
            ("", "a < b", " & c"),
            ("", "a @ b", ".sum()"),
            ("~", "a | b", ""),
            ("[*", "a if b else c", "]"),
        ];
        assert!(changing.iter().all(|(before, it, after)| needs_brackets(before, it, after)));
        let keeping = [
            ("", "a - b", " + c"),
            ("a + ", "b * c", ""),
            ("f(a, ", "b + c", ")"),
            ("a * ", "f(b + c)", ".T"),
            ("x = ", "a if b else c", ""),
        ];
        assert!(!keeping.iter().any(|(before, it, after)| needs_brackets(before, it, after)));
    }

    #[test]
    fn a_long_line_breaks_inside_brackets() {
        let word = "w".repeat(60);
        let text = wrapped(0, &format!("y = f({word}, g({word}, 1)).T"));
        assert_eq!(text, format!("y = f(\n    {word},\n    g({word}, 1),\n).T\n"));
    }
}
