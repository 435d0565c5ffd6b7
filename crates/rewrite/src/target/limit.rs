//! Nodes that a toolchain does not take as well as others of their operator.

use std::collections::BTreeSet;

use onnxsmith_ops::{Place, Written};
use serde::{Deserialize, Serialize};
use toml::Spanned;

use super::condition::Condition;
use super::names::OperatorName;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    /// By this, a profile that extends another can drop the limit.
    pub name: Option<String>,
    /// If it is left out, the limit is on every operator but those in `except`.
    operators: Option<BTreeSet<OperatorName>>,
    #[serde(default)]
    pub(super) except: BTreeSet<OperatorName>,
    /// All must hold.
    #[serde(default)]
    when: Vec<Spanned<Condition>>,
    #[serde(default)]
    pub effect: Effect,
    /// Follows the profile's name in a message. `{operator}` stands for the node's.
    pub reason: String,
    /// The default is that of the file which has the limit.
    pub evidence: Option<Evidence>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    /// The toolchain rejects the node, or computes it wrongly.
    #[default]
    Refuse,
    /// The node runs, but not on the accelerator.
    Fallback,
    /// The node is rewritten if it can be, and stays with a warning if not.
    Warn,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Evidence {
    Measured,
    Documented,
}

impl Limit {
    /// `None` is every operator.
    pub fn operators(&self) -> Option<impl Iterator<Item = &str>> {
        let listed = self.operators.as_ref()?.difference(&self.except);
        Some(listed.map(|name| name.0.as_str()))
    }

    pub fn exceptions(&self) -> impl Iterator<Item = &str> {
        self.except.iter().map(|name| name.0.as_str())
    }

    /// The parts of a node of this operator that are beyond the limit.
    pub(super) fn holds_at(&self, operator: &str, written: &Written) -> Option<Vec<Place>> {
        let covers = self.operators.as_ref().is_none_or(|listed| listed.contains(operator));
        if !covers || self.except.contains(operator) {
            return None;
        }
        self.when.iter().map(|condition| condition.get_ref().holds_at(written)).collect()
    }

    /// The first mistake in a condition, and its offset in the file.
    pub(super) fn mistake(&self) -> Option<(usize, String)> {
        let is_known = |attribute: &str| {
            let has_it = |operator: &OperatorName| match operator.history() {
                [] => true,
                history => history.iter().any(|version| version.has_attribute(attribute)),
            };
            self.operators.as_ref().is_none_or(|listed| listed.iter().any(has_it))
        };
        self.when.iter().find_map(|condition| {
            Some((condition.span().start, condition.get_ref().validate(&is_known).err()?))
        })
    }
}
