use onnxsmith_ops::{Interval, Place, Result, ensure, fault};
use onnxsmith_rewrite::{Edit, Finding, FixKind, Rule, Scope, Site};
use onnxsmith_tensor::DType;

use super::types::{Group, Member, groups, holds, includes, is_plain};
use crate::expectation::expected_type;

pub(super) static RULE: Rule = Rule {
    name: "operand-type",
    scope: Scope::Always,
    manual: "\
An operand has an element type that no version of the operator takes there.

| The operand | The fix |
|---|---|
| A shape, an index or a count of another integer type | Cast; exact if it is widened or constant |
| The same as floats | Cast, assuming whole numbers |
| A condition that is a number | Anything but 0 is assumed to be true |
| A float of another width, or an integer for a function of floats | Cast to `float` |
| Booleans or small integers to be summed or compared | Cast to the type that the outputs call for, or to `int64` |
| Integers to be rounded | The node does nothing |
| Booleans to be multiplied | And |

There is no fix where two readings are sensible: booleans as indices may be a mask, And of wide integers
may be meant bit by bit, and the sum of two booleans may be a count or Or.",
    elsewhere: &[],
    find,
};

type Mend = (FixKind, String, Result<Edit>);

fn find(site: &Site) -> Option<Finding> {
    if let Some(finding) = narrow_pad_axes(site) {
        return Some(finding);
    }
    let groups = groups(site);
    let (group, wrong) = groups.iter().find_map(|group| {
        // Later versions of a few operators take int32 indices, and widening them is simpler.
        let takes = |dtype| {
            if group.is_of_indices() { group.allows(dtype) } else { group.ever_allows(dtype) }
        };
        Some((group, group.members.iter().find(|member| !takes(member.dtype))?))
    })?;
    let message = format!(
        "{} does not take {} for `{}`",
        site.node.op_type, wrong.dtype, group.parameter.name
    );
    let label = format!("must be one of: {}", group.parameter.types.join(", "));
    let finding = Finding::error(message).label(Place::Input(wrong.index), label);
    Some(match mend(site, group, wrong) {
        Ok((kind, description, edit)) => finding.patch(kind, description, edit),
        Err(fault) => finding
            .unmendable(&fault)
            .note("convert the operand to the type that is meant, and export again"),
    })
}

/// The standard allows them, but the shape inference of onnx and of ONNX Runtime fails on them.
fn narrow_pad_axes(site: &Site) -> Option<Finding> {
    let axes =
        site.input(3).filter(|axes| site.node.is("Pad") && axes.dtype == Some(DType::I32))?;
    let wide = axes.tensor()?.cast(DType::I64).ok()?;
    let edit = site.amend(|b, node| {
        node.inputs[3] = Some(b.constant(wide));
        Ok(())
    });
    let finding =
        Finding::warning("onnx.checker and ONNX Runtime read constant `axes` of Pad only as int64");
    Some(finding.label(Place::Input(3), "").patch(FixKind::Exact, "cast it to int64", edit))
}

fn mend(site: &Site, group: &Group, wrong: &Member) -> Result<Mend> {
    ensure!(
        group.members.iter().all(|member| is_plain(member.dtype)),
        Type,
        "a cast from this type is more than a change of precision"
    );
    if group.is_of_indices() {
        as_indices(site, group)
    } else if group.parameter.types == ["bool"] {
        as_condition(site, group)
    } else {
        as_numbers(site, group, wrong.dtype)
    }
}

fn as_indices(site: &Site, group: &Group) -> Result<Mend> {
    let to = if group.allows(DType::I64) { DType::I64 } else { DType::I32 };
    let mut doubt = None;
    for Member { fact, dtype, .. } in &group.members {
        ensure!(*dtype != DType::Bool, Type, "booleans may be meant as a mask, or as 0 and 1");
        match fact.tensor() {
            Some(tensor) if holds(tensor, to) => {}
            Some(_) => return Err(fault!(Type, "{to} does not hold the constant's values")),
            None if dtype.is_float() => doubt = Some("it holds whole numbers".to_owned()),
            None if !includes(to, *dtype) => doubt = doubt.or(Some(format!("its values fit {to}"))),
            None => {}
        }
    }
    Ok(match doubt {
        Some(doubt) => (FixKind::Assumed, format!("{doubt}, so it is cast"), group.cast(site, to)),
        None => (FixKind::Exact, format!("cast it to {to}"), group.cast(site, to)),
    })
}

fn as_condition(site: &Site, group: &Group) -> Result<Mend> {
    let is_logic = site.node.is_any(&["And", "Or", "Xor", "Not"]);
    let may_be_bits = |member: &Member| {
        let is_mask =
            member.fact.range().is_some_and(|Interval { min, max }| min >= 0.0 && max <= 1.0);
        member.dtype.is_integer() && member.dtype != DType::U8 && !is_mask
    };
    let outputs = site.node.outputs.iter().flatten().copied().collect();
    ensure!(
        !is_logic
            || !group.members.iter().any(may_be_bits)
            || expected_type(site.graph, outputs) == Some(DType::Bool),
        Type,
        "it may be meant for truth values, or bit by bit"
    );
    Ok((FixKind::Assumed, "anything but 0 is true".into(), group.cast(site, DType::Bool)))
}

fn as_numbers(site: &Site, group: &Group, from: DType) -> Result<Mend> {
    let expected = group.expected(site);
    let turn_into = |operator: &str, assumption: &str| {
        let edit = site.amend(|_, node| {
            (node.op_type, node.attributes) = (operator.to_owned(), Vec::new());
            Ok(())
        });
        Ok((FixKind::Assumed, assumption.to_owned(), edit))
    };
    match (site.node.op_type.as_str(), from) {
        ("Floor" | "Ceil" | "Round", _)
            if from.is_integer() && !expected.is_some_and(DType::is_float) =>
        {
            return turn_into("Identity", "integers stay as they are");
        }
        ("Mul", DType::Bool) if expected.is_none_or(|dtype| dtype == DType::Bool) => {
            return turn_into("And", "a product of booleans is And");
        }
        ("Add", DType::Bool) if expected == Some(DType::Bool) => {
            return turn_into("Or", "a sum of booleans that is used as a boolean is Or");
        }
        ("Add" | "Sum" | "Sub" | "Neg", DType::Bool) => {
            return Err(fault!(Type, "it may be meant as logic, or as arithmetic on 0 and 1"));
        }
        _ => {}
    }
    let keeps_values = |&to: &DType| group.allows(to) && (to.is_float() || includes(to, from));
    let to = expected.into_iter().chain([DType::I64, DType::F32]).find(keeps_values);
    let to = to.ok_or_else(|| fault!(Type, "no type that it takes holds these values"))?;
    ensure!(
        !to.is_float() || !expected.is_some_and(DType::is_integer),
        Type,
        "its result is used as an integer, and nothing says how to round"
    );
    Ok((FixKind::Assumed, format!("the same numbers are meant, as {to}"), group.cast(site, to)))
}
