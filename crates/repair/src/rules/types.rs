//! What the rules for element types share.

use onnxsmith_graph::ValueId;
use onnxsmith_ops::{Fact, Parameter, Result, Signature};
use onnxsmith_rewrite::{Edit, Site};
use onnxsmith_tensor::{DType, Tensor};

use crate::expectation::{expected_type, outputs_like};

/// The operands of a node that must have one type.
pub(super) struct Group<'a> {
    pub(super) parameter: &'static Parameter,
    pub(super) members: Vec<Member<'a>>,
    /// The outputs that have this type too.
    pub(super) outputs: Vec<ValueId>,
    /// The parameter in this and all later versions of the operator.
    versions: Vec<&'static Parameter>,
}

pub(super) struct Member<'a> {
    pub(super) index: usize,
    pub(super) value: ValueId,
    pub(super) fact: &'a Fact,
    pub(super) dtype: DType,
}

/// The tensors of known type among the operands of a node that has the right form.
pub(super) fn groups<'a>(site: &'a Site) -> Vec<Group<'a>> {
    let (node, mut groups) = (site.node, Vec::<Group>::new());
    // The driver hides the type fault of a node that is read at another opset.
    if site.invalidity().is_none() && node.opset == Some(site.goal.opset) {
        return groups;
    }
    let Some(signature) = Signature::of(node).ok().filter(|it| it.check_form(node).is_ok()) else {
        return groups;
    };
    let later = Signature::history(&node.domain, &node.op_type).iter();
    let later = later.filter(|version| version.since >= signature.since);
    for index in 0..node.inputs.len() {
        let Some((value, parameter)) = node.input(index).zip(signature.input(index)) else {
            continue;
        };
        let fact = &site.facts[value];
        let Some(dtype) = fact.dtype.filter(|_| !parameter.is_mixed) else { continue };
        let member = Member { index, value, fact, dtype };
        match groups.iter_mut().find(|group| group.parameter.variable == parameter.variable) {
            Some(group) => group.members.push(member),
            None => groups.push(Group {
                parameter,
                members: vec![member],
                outputs: outputs_like(node, signature, parameter),
                versions: later
                    .clone()
                    .flat_map(|it| &it.inputs)
                    .filter(|it| it.name == parameter.name)
                    .collect(),
            }),
        }
    }
    groups
}

impl Group<'_> {
    pub(super) fn is_mixed(&self) -> bool {
        self.members.iter().any(|member| member.dtype != self.members[0].dtype)
    }

    /// Whether the operands are indices, sizes or counts.
    pub(super) fn is_of_indices(&self) -> bool {
        self.parameter.types.iter().all(|name| matches!(*name, "int32" | "int64"))
    }

    pub(super) fn allows(&self, dtype: DType) -> bool {
        self.parameter.allows(dtype.name())
    }

    pub(super) fn ever_allows(&self, dtype: DType) -> bool {
        self.versions.iter().any(|parameter| parameter.allows(dtype.name()))
    }

    /// The type that the rest of the graph expects of the outputs that share this group's.
    pub(super) fn expected(&self, site: &Site) -> Option<DType> {
        expected_type(site.graph, self.outputs.clone())
    }

    pub(super) fn cast(&self, site: &Site, to: DType) -> Result<Edit> {
        site.amend(|b, node| {
            for member in &self.members {
                node.inputs[member.index] = Some(b.cast(member.value, to)?);
            }
            Ok(())
        })
    }
}

/// Whether the type is one in which models compute, as opposed to text or a quantised format.
pub(super) fn is_plain(dtype: DType) -> bool {
    let bits = dtype.bits().unwrap_or(0);
    dtype == DType::Bool || dtype.is_integer() && bits >= 8 || dtype.is_float() && bits >= 16
}

/// Whether a type holds a constant: exactly, or in the case of floats but for rounding.
pub(super) fn holds(tensor: &Tensor, dtype: DType) -> bool {
    let cast = tensor.cast(dtype).and_then(|cast| cast.to_vec::<f64>());
    let (Ok(before), Ok(after)) = (tensor.to_vec::<f64>(), cast) else { return false };
    if !dtype.is_float() {
        return before == after;
    }
    let is_zero = |values: &[f64]| values.iter().all(|&x| x == 0.0);
    before.iter().zip(&after).all(|(a, b)| a.is_finite() == b.is_finite())
        && is_zero(&before) == is_zero(&after)
}

/// Whether one integer type holds every value of another, or of `bool`.
pub(super) fn includes(wide: DType, narrow: DType) -> bool {
    let narrow = if narrow == DType::Bool { Some((0, 1)) } else { narrow.integer_range() };
    wide.integer_range().zip(narrow).is_some_and(|(wide, it)| wide.0 <= it.0 && it.1 <= wide.1)
}
