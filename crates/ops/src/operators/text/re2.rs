//! Translates a pattern from RE2's syntax into that of the `regex` crate.
//!
//! They look alike, but differ in meaning. In RE2, `\d`, `\s`, `\w` and `\b` know only ASCII; `[`,
//! `&&` and `--` are literal inside a class; so is a brace that starts no count; and there are
//! quotations and octal escapes. Every literal is therefore written as its number.

type Result<T> = std::result::Result<T, &'static str>;

const MOST_REPETITIONS: u32 = 1000;

pub(crate) fn translate(pattern: &str) -> Result<String> {
    let mut source = Source { rest: pattern };
    let (mut out, mut depth, mut follows_repetition) = (String::new(), 0usize, false);
    while !source.rest.is_empty() {
        if let Some(repetition) = source.repetition()? {
            if std::mem::replace(&mut follows_repetition, true) {
                return Err("a repetition is repeated");
            }
            out += repetition;
            continue;
        }
        follows_repetition = false;
        match source.next()? {
            '(' => {
                let opening = source.group()?;
                depth += usize::from(opening.ends_with(':'));
                out += &opening;
            }
            ')' => {
                depth = depth.checked_sub(1).ok_or("a `)` closes no group")?;
                out.push(')');
            }
            '[' => out += &source.class()?,
            '\\' => out += &source.escape()?,
            special @ ('.' | '|' | '^' | '$') => out.push(special),
            other => out += &literal(other.into()),
        }
    }
    if depth > 0 { Err("a group is not closed") } else { Ok(out) }
}

fn literal(code: u32) -> String {
    format!(r"\x{{{code:x}}}")
}

struct Source<'a> {
    rest: &'a str,
}

impl<'a> Source<'a> {
    fn next(&mut self) -> Result<char> {
        let first = self.rest.chars().next().ok_or("it ends too early")?;
        self.take(first.len_utf8());
        Ok(first)
    }

    fn take(&mut self, len: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(len);
        taken
    }

    fn eat(&mut self, prefix: &str) -> bool {
        self.rest.strip_prefix(prefix).map(|rest| self.rest = rest).is_some()
    }

    /// The text before `end`, which is passed over too.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let before;
        (before, self.rest) = self.rest.split_once(end)?;
        Some(before)
    }

    /// A repetition operator, with the `?` that makes it lazy.
    fn repetition(&mut self) -> Result<Option<&'a str>> {
        let len = if self.rest.starts_with(['*', '+', '?']) { Some(1) } else { self.count_len()? };
        Ok(len.map(|len| self.take(len + usize::from(self.rest[len..].starts_with('?')))))
    }

    /// The length of the `{n}`, `{n,}` or `{n,m}` that comes next.
    fn count_len(&self) -> Result<Option<usize>> {
        let Some(inner) = self.rest.strip_prefix('{') else { return Ok(None) };
        let after = inner.trim_start_matches(|c: char| c.is_ascii_digit() || c == ',');
        let inner = &inner[..inner.len() - after.len()];
        let (least, most) = inner.split_once(',').unwrap_or((inner, ""));
        let number = |digits: &str| {
            let is_padded = digits.len() > 1 && digits.starts_with('0');
            digits.parse::<u32>().ok().filter(|_| !is_padded)
        };
        match (number(least), number(if most.is_empty() { least } else { most })) {
            (Some(least), Some(most)) if after.starts_with('}') => match least.max(most) {
                ..=MOST_REPETITIONS => Ok(Some(inner.len() + 2)),
                _ => Err("a count is above 1000"),
            },
            _ => Ok(None),
        }
    }

    /// After a `(`: the opening of a group, or a whole setting of flags.
    fn group(&mut self) -> Result<String> {
        if self.eat("?P<") || self.eat("?<") {
            let is_word = |name: &&str| name.chars().all(|c| c.is_alphanumeric() || c == '_');
            let name = self.until(">").filter(is_word).filter(|name| !name.is_empty());
            name.ok_or("there is no look-behind, and the name of a group must be a word")?;
        } else if self.eat("?") {
            let end = self.rest.find(|c| !"imsU-".contains(c));
            let end = end.filter(|&end| self.rest[end..].starts_with([':', ')']));
            return Ok(format!(
                "(?{}",
                self.take(end.ok_or("there is no such kind of group")? + 1)
            ));
        }
        Ok("(?:".to_owned())
    }

    /// After a `[`.
    fn class(&mut self) -> Result<String> {
        let (mut out, mut is_first) = (String::from(if self.eat("^") { "[^" } else { "[" }), true);
        while std::mem::take(&mut is_first) || !self.eat("]") {
            if let Some(named) = self.posix_class()? {
                out += named;
                continue;
            }
            let low = match self.next()? {
                '\\' => match self.named_class()? {
                    Some(named) => {
                        out += &named;
                        continue;
                    }
                    None => self.escaped_character()?,
                },
                plain => plain.into(),
            };
            out += &literal(low);
            if !self.rest.starts_with("-]") && self.eat("-") {
                let high =
                    if self.eat("\\") { self.escaped_character()? } else { self.next()?.into() };
                out += &format!("-{}", literal(high));
            }
        }
        Ok(out + "]")
    }

    /// A class like `[:alpha:]`.
    fn posix_class(&mut self) -> Result<Option<&'a str>> {
        const NAMES: &str =
            "alnum alpha ascii blank cntrl digit graph lower print punct space upper word xdigit";
        let inner = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]"));
        let Some((name, _)) = inner else { return Ok(None) };
        if !NAMES.split(' ').any(|known| known == name.strip_prefix('^').unwrap_or(name)) {
            return Err("there is no such class");
        }
        Ok(Some(self.take(name.len() + 4)))
    }

    /// After a `\` outside a class.
    fn escape(&mut self) -> Result<String> {
        const SPECIAL: [(&str, &str); 5] =
            [("A", r"\A"), ("z", r"\z"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)"), ("C", "(?s-u:.)")];
        if let Some((_, meaning)) = SPECIAL.into_iter().find(|(letter, _)| self.eat(letter)) {
            return Ok(meaning.to_owned());
        }
        if self.eat("Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| self.take(self.rest.len()));
            return Ok(quoted.chars().map(|c| literal(c.into())).collect());
        }
        self.named_class()?.map_or_else(|| self.escaped_character().map(literal), Ok)
    }

    /// After a `\`: a class like `\d` or `\p{Greek}`.
    fn named_class(&mut self) -> Result<Option<String>> {
        if !self.rest.starts_with(['d', 'D', 's', 'S', 'w', 'W', 'p', 'P']) {
            return Ok(None);
        }
        let letter = self.next()?;
        let mut is_negated = letter.is_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".to_owned(),
            's' => r"\t\n\f\r ".to_owned(),
            'w' => "0-9A-Za-z_".to_owned(),
            _ => {
                let name = if self.eat("{") {
                    is_negated ^= self.eat("^");
                    self.until("}").ok_or("the name of a class is not closed")?.to_owned()
                } else {
                    self.next()?.to_string()
                };
                // RE2's "other" characters do not include the unassigned ones.
                if name == "C" {
                    r"\p{Cc}\p{Cf}\p{Co}".to_owned()
                } else {
                    format!(r"\p{{{name}}}")
                }
            }
        };
        Ok(Some(format!("[{}{members}]", if is_negated { "^" } else { "" })))
    }

    /// After a `\`: the number of one character.
    fn escaped_character(&mut self) -> Result<u32> {
        let number = |digits: Option<&str>, radix| {
            let digits = digits.filter(|digits| digits.chars().all(|c| c.is_digit(radix)));
            let code = digits.and_then(|digits| u32::from_str_radix(digits, radix).ok());
            code.ok_or("an escape has no valid number")
        };
        let octal = self.rest.chars().take(3).take_while(|c| c.is_digit(8)).count();
        // A lone digit would be a back-reference.
        if octal > 1 || self.rest.starts_with('0') {
            return number(Some(self.take(octal)), 8);
        }
        Ok(match self.next()? {
            'x' if self.eat("{") => number(self.until("}"), 16)?,
            'x' => number(self.rest.is_char_boundary(2).then(|| self.take(2)), 16)?,
            'a' => 0x07,
            't' => 0x09,
            'n' => 0x0a,
            'v' => 0x0b,
            'f' => 0x0c,
            'r' => 0x0d,
            mark if mark.is_ascii() && !mark.is_ascii_alphanumeric() => mark.into(),
            _ => return Err("there is no such escape"),
        })
    }
}
