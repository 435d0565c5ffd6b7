//! What a toolchain takes, and its verdict on a node.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use onnxsmith_ops::{Fault, NEWEST_OPSET, OLDEST_WRITTEN_OPSET, Place, Signature, Written, fault};

use super::cpu_list::CpuList;
use super::limit::{Effect, Evidence, Limit};
use super::names::{DomainName, OperatorName};

#[derive(Debug)]
pub struct Profile {
    pub name: String,
    pub description: String,
    /// Whether the toolchain was run to find these facts.
    pub evidence: Evidence,
    /// What the user runs next. `{model}` stands for the file.
    pub next_command: Option<String>,
    pub(super) opsets: RangeInclusive<i64>,
    /// Where a model goes that is outside the range. The default is the nearer end.
    pub(super) preferred_opset: Option<i64>,
    pub newest_ir_version: Option<i64>,
    /// Every size must be a number.
    pub fixed_shapes: bool,
    /// The toolchain refuses a model of which no node runs natively.
    pub needs_native_node: bool,
    /// The rules that this toolchain needs, beyond those that always run.
    pub rules: Vec<String>,
    /// Their operators are native, unless `operators` says otherwise.
    pub(super) domains: Vec<DomainName>,
    pub(super) operators: BTreeMap<OperatorName, Support>,
    pub limits: Vec<Limit>,
    /// Set for a toolchain that would quantise the arithmetic on coordinates.
    pub cpu_list: Option<CpuList>,
    /// A back end's own verdict, in place of the lists of operators, so that the two cannot part.
    pub(super) judge: Option<Judge>,
}

pub(super) type Judge = fn(&Written) -> onnxsmith_ops::Result<()>;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Support {
    Native,
    Fallback,
    Refused,
}

#[derive(Debug)]
pub enum Verdict {
    Native,
    /// It runs, but not on the accelerator.
    Fallback(Fault),
    Refused(Fault),
}

impl Verdict {
    pub(crate) fn is_native(&self) -> bool {
        matches!(self, Verdict::Native)
    }
}

impl Profile {
    /// What a file extends that extends nothing.
    pub(super) fn empty() -> Profile {
        Profile {
            name: String::new(),
            description: String::new(),
            evidence: Evidence::Documented,
            next_command: None,
            opsets: OLDEST_WRITTEN_OPSET..=NEWEST_OPSET,
            preferred_opset: None,
            newest_ir_version: None,
            fixed_shapes: false,
            needs_native_node: false,
            rules: Vec::new(),
            domains: Vec::new(),
            operators: BTreeMap::new(),
            limits: Vec::new(),
            cpu_list: None,
            judge: None,
        }
    }

    /// One of onnxsmith's own back ends.
    pub fn back_end(name: &str, judge: Judge) -> Profile {
        Profile { name: name.to_owned(), judge: Some(judge), ..Profile::empty() }
    }

    pub fn opsets(&self) -> RangeInclusive<i64> {
        self.opsets.clone()
    }

    /// The opset to which a model of the given one is brought.
    pub fn opset_for(&self, current: i64) -> i64 {
        let nearest = current.clamp(*self.opsets.start(), *self.opsets.end());
        if nearest == current { current } else { self.preferred_opset.unwrap_or(nearest) }
    }

    /// How the toolchain takes an operator, before any limit.
    pub fn support(&self, domain: &str, op_type: &str) -> Support {
        match self.operators.get(&*OperatorName::spell(domain, op_type)) {
            Some(&support) => support,
            None if self.domains.iter().any(|it| it.has(domain, op_type)) => Support::Native,
            None => Support::Refused,
        }
    }

    /// The names of the operators that have this support, but none that is newer than the opsets.
    pub fn operators_with(&self, support: Support) -> BTreeSet<String> {
        let is_in_reach = |&(domain, op_type): &(&str, &str)| {
            Signature::history(domain, op_type)[0].since <= *self.opsets.end()
        };
        let known = Signature::operators().filter(is_in_reach);
        let known = known.filter(|(domain, op_type)| self.support(domain, op_type) == support);
        let vendors =
            self.operators.iter().filter(|it| *it.1 == support && it.0.history().is_empty());
        known
            .map(|(domain, op_type)| OperatorName::spell(domain, op_type).into_owned())
            .chain(vendors.map(|(name, _)| name.0.clone()))
            .collect()
    }

    /// Whether some nodes run on the CPU, beside an accelerator.
    pub fn has_fallbacks(&self) -> bool {
        self.operators.values().any(|&support| support == Support::Fallback)
            || self.limits.iter().any(|limit| limit.effect == Effect::Fallback)
    }

    pub fn verdict(&self, written: &Written) -> Verdict {
        if let Some(judge) = self.judge {
            return judge(written).map_or_else(Verdict::Refused, |()| Verdict::Native);
        }
        let (name, node) = (&self.name, written.node);
        let support = self.support(&node.domain, &node.op_type);
        if support == Support::Refused {
            return Verdict::Refused(fault!(
                Unsupported,
                "{name} has no {}",
                OperatorName::of(node)
            ));
        }
        if let Some(refusal) = self.objection(Effect::Refuse, written) {
            return Verdict::Refused(refusal);
        }
        if support == Support::Fallback {
            let operator = OperatorName::of(node);
            return Verdict::Fallback(fault!(Unsupported, "{name} has {operator} only on the CPU"));
        }
        self.objection(Effect::Fallback, written).map_or(Verdict::Native, Verdict::Fallback)
    }

    /// The first limit with this effect that the node is beyond.
    pub(crate) fn objection(&self, effect: Effect, written: &Written) -> Option<Fault> {
        let operator = OperatorName::of(written.node);
        let mut limits = self.limits.iter().filter(|limit| limit.effect == effect);
        let (limit, mut places) =
            limits.find_map(|limit| Some((limit, limit.holds_at(&operator, written)?)))?;
        places.retain(|place| *place != Place::Operator);
        places.dedup();
        let source = match limit.evidence {
            Some(Evidence::Documented) => ", according to its manual",
            _ => "",
        };
        let reason = limit.reason.replace("{operator}", &operator);
        let labels = places.into_iter().map(|place| (place, String::new())).collect();
        Some(Fault { labels, ..fault!(Unsupported, "{} {reason}{source}", self.name) })
    }
}
