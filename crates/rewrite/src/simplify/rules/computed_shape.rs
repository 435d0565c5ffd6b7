use onnxsmith_ops::operators::{Expand, Reshape, Slice};

use super::reshape_chain::constant_target;
use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "computed-shape",
    manual: "\
A computed operand becomes a constant that means the same for every size: Reshape's target with 0 and
-1, Expand's shape with 1, and Slice's bounds counted from the end. Dynamic axes stay dynamic.",
    fuses: false,
    find,
};

fn find(spot: &Spot) -> Option<Step> {
    let call = spot.call;
    if call.get::<Slice>().is_some() {
        return bounds(spot);
    }
    (call.get::<Reshape>().is_some() || call.get::<Expand>().is_some()).then_some(())?;
    let (x, shape) =
        (call.value(0)?, call.value(1).filter(|&shape| spot.facts[shape].tensor().is_none())?);
    let result = spot.result().shape.as_deref()?;
    if call.get::<Reshape>().is_some() {
        let target = constant_target(spot.dims(x).unwrap_or_default(), result)?;
        return spot.rewrite(Gain::NoLoss, |b| {
            let target = b.ints(&target);
            b.add_all(Reshape::default(), [x, target])
        });
    }
    let (wanted, own) = (spot.facts[shape].sizes().ok()?, spot.dims(x)?);
    let own_at = |axis: usize| own.get((axis + own.len()).checked_sub(wanted.len())?);
    let size =
        |(axis, size): (usize, &Dim)| size.number().or((own_at(axis) == Some(size)).then_some(1));
    let sizes: Vec<i64> = wanted.iter().enumerate().map(size).collect::<Option<_>>()?;
    spot.with_operands(Gain::NoLoss, |b, operands| {
        operands.0[1] = Some(b.ints(&sizes));
        Ok(())
    })
}

fn bounds(spot: &Spot) -> Option<Step> {
    let (call, x) = (spot.call, &spot.facts[spot.call.value(0)?]);
    let axes = spot.operand(call, 3).map(|axes| axes.ints().ok());
    let constant = |operand: usize| {
        let given = spot
            .input(operand)
            .filter(|fact| fact.tensor().is_none() && fact.dtype == Some(DType::I64))?;
        let bound = |(index, bound): (usize, Dim)| {
            let axis = axes
                .as_ref()
                .map_or(Some(index as i64), |axes| axes.as_ref()?.get(index).copied())?;
            let size = &x.dims().ok()?[x.axis(axis).ok()?];
            // `size - 1` is -1 on an empty axis too, but `size - 2` would count from the end twice.
            bound.number().or_else(|| match (&bound - size).number()? {
                0.. => Some(i64::MAX),
                -1 => Some(-1),
                _ => None,
            })
        };
        Some((
            operand,
            given.sizes().ok()?.into_iter().enumerate().map(bound).collect::<Option<Vec<_>>>()?,
        ))
    };
    // Runtimes disagree on the largest end with a negative step.
    let steps = spot.operand(call, 4).map_or(Some(Vec::new()), |steps| steps.ints().ok())?;
    let (operand, bounds) =
        constant(1).or_else(|| constant(2)).filter(|_| steps.iter().all(|&step| step > 0))?;
    spot.with_operands(Gain::NoLoss, |b, operands| {
        operands.0[operand] = Some(b.ints(&bounds));
        Ok(())
    })
}
