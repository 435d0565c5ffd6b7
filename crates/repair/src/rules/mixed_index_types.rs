use onnxsmith_ops::{FaultKind, Place, Signature};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};
use onnxsmith_tensor::DType;

pub(super) static RULE: Rule = Rule {
    name: "mixed-index-types",
    scope: Scope::Always,
    manual: "\
The starts, ends, axes and steps of a Slice may be int32 or int64, but must all be the same. Casting
only the bounds to int32, to please a toolchain, breaks this.

The fix is exact: the int32 operands are widened to int64. If the int64 operands are all constants
that fit and an int32 one is computed, the constants are narrowed, so that no node is added.",
    elsewhere: &[(
        "ONNX Runtime",
        "Type parameter (Tind) of Optype (Slice) bound to different types",
    )],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let call = site.reading.call.as_ref().filter(|_| site.has_fault(FaultKind::Type))?;
    let indices = Signature::of(site.node).ok()?.index_inputs(site.node);
    let of_type = |dtype| {
        indices.iter().filter_map(move |&index| {
            Some((index, site.input(index).filter(|fact| fact.dtype == Some(dtype))?))
        })
    };
    let ((narrow, _), (wide, _)) = (of_type(DType::I32).next()?, of_type(DType::I64).next()?);

    let can_narrow = of_type(DType::I64).all(|(_, fact)| {
        fact.tensor().is_some() && fact.range().is_some_and(|range| range.fits(DType::I32))
    });
    let common = if can_narrow && of_type(DType::I32).any(|(_, fact)| fact.tensor().is_none()) {
        DType::I32
    } else {
        DType::I64
    };
    let edit = site.replace(|b| {
        let mut operands = b.operands(call);
        for &index in &indices {
            operands.0[index] = Some(b.cast(operands[index], common)?);
        }
        Ok(b.search(&*call.operator, &operands)?.0)
    });
    let finding = Finding::error(format!("{} mixes int32 and int64 indices", site.node.op_type))
        .label(Place::Input(narrow), "")
        .label(Place::Input(wide), "");
    Some(finding.patch(FixKind::Exact, format!("cast the indices to {common}"), edit))
}
