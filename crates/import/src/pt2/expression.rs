//! Evaluates the arithmetic, in Python's syntax, in which export writes its guards.

/// Gives the size of an input's axis.
pub(super) type Sizes<'a> = &'a dyn Fn(&str, usize) -> Option<i64>;

const MOST_DEPTH: usize = 64;
/// From the loosest binding to the tightest. Of two that start alike, the longer is first.
const LEVELS: [&[&str]; 5] =
    [&["or "], &["and "], &["==", "!=", "<=", ">=", "<", ">"], &["+", "-"], &["//", "/", "%", "*"]];

/// True is 1. `None` if the text holds anything but sizes and arithmetic.
pub(super) fn evaluate(text: &str, sizes: Sizes) -> Option<f64> {
    let mut parser = Parser { rest: text, sizes, depth: 0 };
    parser.level(0).filter(|_| parser.rest.trim().is_empty())
}

struct Parser<'a> {
    rest: &'a str,
    sizes: Sizes<'a>,
    depth: usize,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (text, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(text)
    }

    fn level(&mut self, level: usize) -> Option<f64> {
        let Some(operators) = LEVELS.get(level) else { return self.factor() };
        let mut left = self.level(level + 1)?;
        while let Some(&operator) = operators.iter().find(|operator| self.eat(operator)) {
            let right = self.level(level + 1)?;
            left = match operator {
                "or " => f64::from(left != 0.0 || right != 0.0),
                "and " => f64::from(left != 0.0 && right != 0.0),
                "==" => f64::from(left == right),
                "!=" => f64::from(left != right),
                "<=" => f64::from(left <= right),
                ">=" => f64::from(left >= right),
                "<" => f64::from(left < right),
                ">" => f64::from(left > right),
                "+" => left + right,
                "-" => left - right,
                "//" => (left / right).floor(),
                "/" => left / right,
                "%" => left - (left / right).floor() * right,
                _ => left * right,
            };
        }
        Some(left)
    }

    fn factor(&mut self) -> Option<f64> {
        self.depth = Some(self.depth + 1).filter(|&depth| depth <= MOST_DEPTH)?;
        let value = if self.eat("not ") {
            f64::from(self.level(2)? == 0.0)
        } else if self.eat("-") {
            -self.factor()?
        } else {
            let base = self.atom()?;
            if self.eat("**") { base.powf(self.factor()?) } else { base }
        };
        self.depth -= 1;
        Some(value)
    }

    fn atom(&mut self) -> Option<f64> {
        if self.eat("L[") {
            // Export names an input after the keys that lead to it.
            let keys = self.until("].size()[")?.replace("][", "_").replace('\'', "").to_lowercase();
            let axis = self.until("]")?.parse().ok()?;
            return (self.sizes)(&keys, axis).map(|size| size as f64);
        }
        let text = self.rest.trim_start();
        let word;
        (word, self.rest) = text.split_at(
            text.find(|c: char| !c.is_alphanumeric() && !"._".contains(c)).unwrap_or(text.len()),
        );
        if !self.eat("(") {
            return word.parse().ok();
        }
        let mut arguments = vec![self.level(0)?];
        while !self.eat(")") {
            arguments.push(self.eat(",").then(|| self.level(0))??);
        }
        match (word, &arguments[..]) {
            ("" | "float" | "torch.sym_float", &[only]) => Some(only),
            ("int" | "math.trunc", &[only]) => Some(only.trunc()),
            ("math.floor", &[only]) => Some(only.floor()),
            ("math.ceil", &[only]) => Some(only.ceil()),
            ("abs", &[only]) => Some(only.abs()),
            ("max" | "torch.sym_max", _) => arguments.into_iter().reduce(f64::max),
            ("min" | "torch.sym_min", _) => arguments.into_iter().reduce(f64::min),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::evaluate;

    #[test]
    fn it_gives_what_python_gives() {
        let sizes = |name: &str, axis: usize| (name == "pair_0" && axis == 1).then_some(7);
        for (text, value) in [
            ("-7 // 2 + (-7) % 3 * 2", Some(0.0)),
            ("2*3**2 - 4 - 1", Some(13.0)),
            ("math.trunc(1.5*torch.sym_float(L['pair'][0].size()[1])) == 10", Some(1.0)),
            ("not 1 > 2 and max(1, 5, 3) <= 4", Some(0.0)),
            ("L['other'].size()[0] > 0", None),
            ("__import__('os')", None),
            (&"(".repeat(100_000), None),
        ] {
            assert_eq!(evaluate(text, &sizes), value);
        }
    }
}
