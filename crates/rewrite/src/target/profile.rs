//! A toolchain's profile, as its TOML file has it.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use onnxsmith_graph::is_default_domain;
use onnxsmith_ops::{Place, Written};
use serde::Deserialize;

use super::condition::Condition;

const BUILT_IN: &[&str] =
    &[include_str!("../../targets/horizon-x3.toml"), include_str!("../../targets/tvm.toml")];

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    pub name: String,
    /// What the user runs next. `{model}` stands for the file.
    pub next_command: Option<String>,
    opsets: Opsets,
    pub newest_ir_version: Option<i64>,
    /// Every size must be a number.
    #[serde(default)]
    pub fixed_shapes: bool,
    /// The toolchain refuses a model of which no node runs natively.
    #[serde(default)]
    pub needs_native_node: bool,
    /// The rules that this toolchain needs, beyond those that always run.
    #[serde(default)]
    pub rules: Vec<String>,
    operators: Operators,
    #[serde(default)]
    limits: Vec<Limit>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Opsets {
    oldest: i64,
    newest: i64,
    /// Where a model goes that is outside the range. The default is the nearer end.
    preferred: Option<i64>,
}

/// An operator that is in neither list is refused.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Operators {
    native: BTreeSet<String>,
    #[serde(default)]
    fallback: BTreeSet<String>,
}

/// Nodes that the toolchain refuses or computes wrongly, although it knows their operator.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Limit {
    /// If it is left out, the limit is on every operator but those in `except`.
    operators: Option<BTreeSet<String>>,
    #[serde(default)]
    except: BTreeSet<String>,
    /// All must hold.
    when: Vec<Condition>,
    /// Follows the profile's name in a message. `{operator}` stands for the node's.
    reason: String,
    evidence: Evidence,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Evidence {
    Measured,
    Documented,
}

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Native,
    /// It runs, but not on the accelerator.
    Fallback,
    Refused {
        reason: String,
        labels: Vec<(Place, String)>,
    },
}

impl Profile {
    pub fn built_in() -> &'static [Profile] {
        static PROFILES: LazyLock<Vec<Profile>> = LazyLock::new(|| {
            BUILT_IN
                .iter()
                .map(|text| toml::from_str(text).expect("a test reads every built-in profile"))
                .collect()
        });
        &PROFILES
    }

    pub fn opsets(&self) -> std::ops::RangeInclusive<i64> {
        self.opsets.oldest..=self.opsets.newest
    }

    /// The opset to which a model of the given one is brought.
    pub fn opset_for(&self, current: i64) -> i64 {
        let nearest = current.clamp(self.opsets.oldest, self.opsets.newest);
        if nearest == current { current } else { self.opsets.preferred.unwrap_or(nearest) }
    }

    pub fn verdict(&self, written: &Written) -> Verdict {
        let operator = &written.node.op_type;
        let is_in = |list: &BTreeSet<String>| {
            is_default_domain(&written.node.domain) && list.contains(operator)
        };
        if !is_in(&self.operators.native) && !is_in(&self.operators.fallback) {
            return Verdict::Refused {
                reason: format!("{} has no {operator}", self.name),
                labels: Vec::new(),
            };
        }
        for limit in self
            .limits
            .iter()
            .filter(|limit| limit.operators.as_ref().is_none_or(is_in) && !is_in(&limit.except))
        {
            if let Some(places) = limit
                .when
                .iter()
                .map(|condition| condition.holds_at(written))
                .collect::<Option<Vec<_>>>()
            {
                let source = match limit.evidence {
                    Evidence::Measured => "",
                    Evidence::Documented => ", according to its manual",
                };
                let reason = format!(
                    "{} {}{source}",
                    self.name,
                    limit.reason.replace("{operator}", operator)
                );
                return Verdict::Refused {
                    reason,
                    labels: places.into_iter().map(|place| (place, String::new())).collect(),
                };
            }
        }
        if is_in(&self.operators.native) { Verdict::Native } else { Verdict::Fallback }
    }
}

#[cfg(test)]
mod tests {
    use onnxsmith_ops::Signature;

    use super::*;
    use crate::{RULES, Scope};

    #[test]
    fn built_in_profiles_name_only_real_operators_and_rules() {
        for profile in Profile::built_in() {
            let listed: Vec<_> =
                profile.operators.native.iter().chain(&profile.operators.fallback).collect();
            for name in &listed {
                assert!(!Signature::history("", name).is_empty(), "{}: {name}", profile.name);
            }
            for name in profile
                .limits
                .iter()
                .flat_map(|limit| limit.operators.iter().flatten().chain(&limit.except))
            {
                assert!(
                    listed.contains(&name),
                    "{}: a limit on {name}, which is refused anyway",
                    profile.name
                );
            }
            for name in &profile.rules {
                assert!(
                    RULES.iter().any(|rule| rule.name == name && rule.scope != Scope::Always),
                    "{}: {name}",
                    profile.name
                );
            }
        }
    }
}
