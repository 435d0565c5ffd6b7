//! StringNormalizer.
//!
//! Case changes character by character, as in the C library on which ONNX Runtime rests: `ß` has no
//! capital. No locale of the machine is consulted.

use std::collections::HashSet;

use onnxsmith_graph::AttributeValue;
use onnxsmith_tensor::Text;

use super::{decode, exact_text};
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Case {
    Kept,
    Lower,
    Upper,
}

const CASES: &[(&str, Case)] =
    &[("NONE", Case::Kept), ("LOWER", Case::Lower), ("UPPER", Case::Upper)];

#[derive(Clone, Debug)]
pub struct StringNormalizer {
    case: Case,
    stopwords: Vec<Text>,
    is_case_sensitive: bool,
    locale: Option<String>,
}

fn capital(letter: char) -> char {
    let shifted = |by: u32| char::from_u32(u32::from(letter) + by).unwrap_or(letter);
    match letter {
        // Greek letters with an iota below have capitals of both one and two characters.
        'ᾀ'..='ᾇ' | 'ᾐ'..='ᾗ' | 'ᾠ'..='ᾧ' => shifted(8),
        'ᾳ' | 'ῃ' | 'ῳ' => shifted(9),
        _ if letter.to_uppercase().len() > 1 => letter,
        _ => letter.to_uppercase().next().unwrap_or(letter),
    }
}

impl StringNormalizer {
    fn in_case(&self, case: Case, text: &Text) -> Result<Text> {
        let locale = self.locale.as_deref().unwrap_or_default();
        let is_turkic = matches!(locale.split(['_', '-', '.']).next(), Some("tr" | "az"));
        let is_ascii = matches!(locale, "C" | "POSIX");
        let change = |letter: char| match (case, letter) {
            _ if is_ascii && !letter.is_ascii() => letter,
            (Case::Kept, _) => letter,
            (Case::Lower, 'I') if is_turkic => 'ı',
            (Case::Upper, 'i') if is_turkic => 'İ',
            (Case::Lower, _) => letter.to_lowercase().next().unwrap_or(letter),
            (Case::Upper, _) => capital(letter),
        };
        Ok(decode(text)?.chars().map(change).collect::<String>().into_bytes())
    }
}

impl Operator for StringNormalizer {
    fn read(node: &mut Reader) -> Result<Self> {
        Ok(StringNormalizer {
            case: node.choice("case_change_action", CASES)?,
            stopwords: node.texts("stopwords").unwrap_or_default().to_vec(),
            is_case_sensitive: node.flag("is_case_sensitive").unwrap_or(false),
            locale: exact_text(node, "locale")?,
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let stopwords = Some(self.stopwords.clone()).filter(|words| !words.is_empty());
        b.node("StringNormalizer", inputs)
            .set("case_change_action", word_for(self.case, CASES))
            .set_flag("is_case_sensitive", self.is_case_sensitive)
            .set_some("locale", self.locale.as_deref())
            .set_some("stopwords", stopwords.map(AttributeValue::Strings))
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (mut shape, words) = match inputs[0].dims()? {
            [words] if *words != Dim::ZERO => (Vec::new(), words),
            [rows, words] if *words != Dim::ZERO && !rows.differs(&Dim::ONE) => {
                (vec![Dim::ONE], words)
            }
            _ => {
                return Err(fault!(
                    Operands,
                    "the input must be a single row of at least one word"
                )
                .at_input(0, format!("is {}", inputs[0])));
            }
        };
        let keeps_size = self.stopwords.is_empty() || *words == Dim::ONE;
        shape.push(if keeps_size { words.clone() } else { Dim::unknown() });
        Ok(vec![Fact::new(DType::String, shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let compared = if self.is_case_sensitive { Case::Kept } else { Case::Lower };
        let stopwords = self.stopwords.iter().map(|word| self.in_case(compared, word));
        let stopwords = stopwords.collect::<Result<HashSet<_>>>()?;
        let mut kept = Vec::new();
        for word in inputs[0].as_slice::<Text>()? {
            if stopwords.is_empty() || !stopwords.contains(&self.in_case(compared, word)?) {
                kept.push(self.in_case(self.case, word)?);
            }
        }
        if kept.is_empty() {
            kept.push(Text::new());
        }
        Ok(vec![Tensor::new(&[1, kept.len()][2 - inputs[0].rank()..], kept)?])
    }
}
