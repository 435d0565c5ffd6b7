//! StringSplit.

use onnxsmith_tensor::Text;

use super::{decode, exact_text, padded_rows};
use crate::operators::prelude::*;

#[derive(Clone, Debug)]
pub struct StringSplit {
    /// Without one, any run of white space separates.
    pub delimiter: Option<String>,
    pub most_splits: Option<usize>,
}

impl StringSplit {
    fn split<'a>(&self, text: &'a str) -> Vec<&'a str> {
        let most_splits = self.most_splits.unwrap_or(usize::MAX);
        let mut rest = if self.delimiter.is_some() { text } else { text.trim() };
        // ONNX Runtime finds no part in an empty string, even with a delimiter.
        if rest.is_empty() {
            return Vec::new();
        }
        if let Some(delimiter) = &self.delimiter {
            return text.splitn(most_splits.saturating_add(1), delimiter).collect();
        }
        let mut parts = Vec::new();
        while parts.len() < most_splits
            && let Some((word, later)) = rest.split_once(char::is_whitespace)
        {
            parts.push(word);
            rest = later.trim_start();
        }
        parts.push(rest);
        parts
    }
}

impl Operator for StringSplit {
    fn read(node: &mut Reader) -> Result<Self> {
        Ok(StringSplit {
            delimiter: exact_text(node, "delimiter")?.filter(|delimiter| !delimiter.is_empty()),
            most_splits: node.int("maxsplit").and_then(|most| most.try_into().ok()),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("StringSplit", inputs)
            .set_some("delimiter", self.delimiter.as_deref())
            .set_some("maxsplit", self.most_splits.map(|most| most as i64))
            .outputs(2)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let shape = inputs[0].dims()?;
        Ok(vec![
            Fact::new(DType::String, [shape, &[Dim::unknown()]].concat()),
            Fact::new(DType::I64, shape.to_vec()),
        ])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        let rows = x.as_slice::<Text>()?.iter().map(|text| Ok(self.split(decode(text)?)));
        let rows = rows.collect::<Result<Vec<_>>>()?;
        let counts = rows.iter().map(|row| row.len() as i64);
        Ok(vec![padded_rows(x, &rows, "", job)?, Tensor::new(x.shape(), counts.collect())?])
    }
}
