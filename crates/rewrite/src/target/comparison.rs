//! Compares the numbers and words of a node with those of a profile.

use onnxsmith_graph::AttributeValue;
use serde::Deserialize;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(untagged, expecting = "expected a number or a string")]
pub(super) enum Setting {
    Number(f64),
    Word(String),
}

impl Setting {
    /// The entries of a list, or the one value.
    pub(super) fn all_of(value: &AttributeValue) -> Option<Vec<Setting>> {
        let word = |bytes: &Vec<u8>| Setting::Word(String::from_utf8_lossy(bytes).into_owned());
        let int = |&number: &i64| Setting::Number(number as f64);
        let float = |&number: &f32| Setting::Number(number.into());
        Some(match value {
            AttributeValue::Int(one) => vec![int(one)],
            AttributeValue::Ints(list) => list.iter().map(int).collect(),
            AttributeValue::Float(one) => vec![float(one)],
            AttributeValue::Floats(list) => list.iter().map(float).collect(),
            AttributeValue::String(one) => vec![word(one)],
            AttributeValue::Strings(list) => list.iter().map(word).collect(),
            _ => return None,
        })
    }
}

/// Every part that is given must hold.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Comparison {
    #[serde(rename = "in")]
    pub(super) one_of: Option<Vec<Setting>>,
    pub(super) not_in: Option<Vec<Setting>>,
    pub(super) above: Option<f64>,
    pub(super) below: Option<f64>,
    pub(super) contains: Option<String>,
}

impl Comparison {
    pub(super) fn is_empty(&self) -> bool {
        *self == Comparison::default()
    }

    pub(super) fn holds_for_count(&self, count: usize) -> bool {
        self.holds_for(&Setting::Number(count as f64), None)
    }

    /// With a rank, the numbers on both sides are axes, and a negative one counts from the end.
    pub(super) fn holds_for(&self, found: &Setting, rank: Option<usize>) -> bool {
        let plain = |number: f64| match rank {
            Some(rank) if number < 0.0 => number + rank as f64,
            // Attributes have single precision, so 0.1 in a profile must meet theirs.
            _ if number.fract() != 0.0 => f64::from(number as f32),
            _ => number,
        };
        let number = match found {
            Setting::Number(number) => Some(plain(*number)),
            Setting::Word(_) => None,
        };
        let is_found = |listed: &Setting| match listed {
            Setting::Number(listed) => number == Some(plain(*listed)),
            word => word == found,
        };
        self.one_of.as_ref().is_none_or(|list| list.iter().any(is_found))
            && self.not_in.as_ref().is_none_or(|list| !list.iter().any(is_found))
            && self
                .contains
                .as_ref()
                .is_none_or(|part| matches!(found, Setting::Word(word) if word.contains(part)))
            && self.above.is_none_or(|bound| number.is_some_and(|it| it > plain(bound)))
            && self.below.is_none_or(|bound| number.is_some_and(|it| it < plain(bound)))
    }
}
