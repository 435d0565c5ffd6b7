use onnxsmith_ops::operators::{Binary, Gemm, MatMul, Transpose};

use crate::simplify::rules::prelude::*;

pub(super) static RULE: Simplification = Simplification {
    name: "gemm",
    manual: "\
A product of two float matrices becomes one Gemm with the transposes of its factors, and with an Add
after it that does not stretch it.",
    fuses: true,
    find,
};

fn find(spot: &Spot) -> Option<Step> {
    spot.result().dtype.filter(|dtype| matches!(dtype, DType::F16 | DType::F32 | DType::F64))?;
    if spot.call.get::<Binary>() != Some(&Binary::ADD) {
        return with_transposes(spot);
    }
    let (a, b) = (spot.call.value(0)?, spot.call.value(1)?);
    with_addend(spot, a, b).or_else(|| with_addend(spot, b, a))
}

fn as_gemm(spot: &Spot, call: &Call) -> Option<Gemm> {
    let gemm = call.get::<Gemm>().copied().or(call.get::<MatMul>().map(|_| Gemm::PRODUCT))?;
    let is_matrix = |side| call.value(side).is_some_and(|it| spot.facts[it].rank() == Ok(2));
    (is_matrix(0) && is_matrix(1)).then_some(gemm)
}

fn with_addend(spot: &Spot, product: ValueId, addend: ValueId) -> Option<Step> {
    let node = spot.producer(product).filter(|node| node.is("MatMul") || node.is("Gemm"))?;
    let call = Call::read(node).ok().filter(|call| call.value(2).is_none())?;
    let mut gemm = as_gemm(spot, &call)?;
    gemm.beta = 1.0;
    let (own, sizes) = (spot.dims(addend)?, spot.dims(product)?);
    let mut pairs = own.iter().rev().zip(sizes.iter().rev());
    (own.len() <= 2 && pairs.all(|(own, size)| *own == Dim::ONE || own == size)).then_some(())?;
    spot.rewrite(Gain::Some, |b| {
        let operands = b.operands(&call).with(2, Some(addend));
        b.add_all(gemm, operands)
    })
}

fn with_transposes(spot: &Spot) -> Option<Step> {
    let mut gemm = as_gemm(spot, spot.call)?;
    let source = |side| {
        let (transpose, call) = spot.made_by::<Transpose>(spot.call.value(side)?)?;
        Some((side, call.value(0).filter(|_| transpose.order_for(2).is_ok_and(|it| it == [1, 0]))?))
    };
    let (side, x) = source(1).or_else(|| source(0))?;
    *[&mut gemm.transpose_a, &mut gemm.transpose_b][side] ^= true;
    spot.rewrite(Gain::Some, |b| {
        let operands = b.operands(spot.call).with(side, Some(x));
        b.add_all(gemm, operands)
    })
}
