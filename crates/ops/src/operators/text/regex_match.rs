//! RegexFullMatch.

use onnxsmith_tensor::Text;
use regex::bytes::{Regex, RegexBuilder};

use super::{exact_text, re2};
use crate::operators::prelude::*;

/// A Unicode class is large, and a pattern may repeat one a thousand times.
const MOST_COMPILED_BYTES: usize = 64 << 20;

#[derive(Clone, Debug)]
pub struct RegexFullMatch {
    pattern: String,
    regex: Regex,
}

fn compile(pattern: &str) -> Result<Regex> {
    let invalid = |cause: &str| fault!(Form, "the pattern is not valid in RE2's syntax: {cause}");
    let whole = format!(r"\A(?:{})\z", re2::translate(pattern).map_err(invalid)?);
    RegexBuilder::new(&whole).size_limit(MOST_COMPILED_BYTES).build().map_err(|error| match error {
        // The lines before the last quote the translation.
        regex::Error::Syntax(text) => invalid(text.rsplit("error: ").next().unwrap_or_default()),
        _ => fault!(Unsupported, "the pattern is too large"),
    })
}

impl Operator for RegexFullMatch {
    fn read(node: &mut Reader) -> Result<Self> {
        let pattern = exact_text(node, "pattern")?;
        let pattern =
            pattern.ok_or_else(|| fault!(Unsupported, "there is no `pattern` to match"))?;
        let regex = compile(&pattern).map_err(|fault| fault.at_attribute("pattern", ""))?;
        Ok(RegexFullMatch { pattern, regex })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("RegexFullMatch", inputs).set("pattern", self.pattern.as_str()).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(DType::Bool, inputs[0].shape.clone())])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let matches = inputs[0].as_slice::<Text>()?.iter().map(|text| self.regex.is_match(text));
        Ok(vec![Tensor::new(inputs[0].shape(), matches.collect())?])
    }
}
