//! Matrix products.

use super::prelude::*;

/// A sum of products, in a variable of that name.
pub(super) struct Sum {
    /// Integers wrap, so they are summed without a sign.
    own: &'static str,
    factors: DType,
}

impl Sum {
    /// Factors of 16 bits must be differences of bytes, whose products are far from overflow.
    pub(super) fn declare(f: &mut Routine, factors: DType, start: &str) -> Sum {
        let own = if factors.is_float() { type_of(factors) } else { wrapping_type(factors) };
        code!(f, "{own} sum = {start};");
        Sum { own, factors }
    }

    pub(super) fn add(&self, f: &mut Routine, a: &str, b: &str) {
        let own = self.own;
        match self.factors {
            DType::F32 | DType::F64 => code!(f, "sum += {a} * {b};"),
            DType::I16 => code!(f, "sum += ({own})((int32_t){a} * {b});"),
            _ => code!(f, "sum += ({own}){a} * ({own}){b};"),
        }
    }

    pub(super) fn store(self, f: &mut Routine, place: &str, dtype: DType) {
        match dtype.is_float() {
            true => code!(f, "{place} = sum;"),
            false => code!(f, "{place} = ({})sum;", type_of(dtype)),
        }
    }
}

/// MatMul, into a result of this type and shape.
pub(in crate::c) fn multiply(
    p: &mut Program,
    a: &View,
    b: &View,
    dtype: DType,
    shape: &[usize],
) -> View {
    let (mut a, mut b, mut full) = (a.clone(), b.clone(), shape.to_vec());
    if b.rank() == 1 {
        b = b.unsqueezed(1);
        full.push(1);
    }
    if a.rank() == 1 {
        a = a.unsqueezed(0);
        full.insert(full.len() - 1, 1);
    }
    let (stack, depth) = (full.len() - 2, a.shape[a.rank() - 1]);
    let out = p.make(dtype, &full);
    if p.is_fast_for(dtype) && depth > 0 && out.len() > 0 {
        steps::stacked_product(p, &a, &b, &out);
        return p.reshape(&out, shape);
    }
    let (a, b, mut f) = (a.stacked(&full[..stack]), b.stacked(&full[..stack]), Routine::default());
    let (left, right, y) = (f.read("a", &a), f.read("b", &b), f.write("y", &out));
    f.each_of(&out, |f, i| {
        let sum = Sum::declare(f, a.dtype, "0");
        f.each("k", &[depth], |f, k| {
            sum.add(
                f,
                &left.at(&replaced(i, stack + 1, &k[0])),
                &right.at(&replaced(i, stack, &k[0])),
            );
        });
        sum.store(f, &y.at(i), dtype);
    });
    p.call(f);
    p.reshape(&out, shape)
}

pub(super) fn matmul(_: &op::MatMul, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    Ok(vec![multiply(p, &job.inputs[0], &job.inputs[1], job.dtype(), job.shape())])
}

/// Bytes less their zero point, laid out in this order. `later` axes follow that of a list of zero points.
pub(in crate::c) fn centred(
    p: &mut Program,
    bytes: &View,
    zero: Option<&View>,
    later: usize,
    order: &[usize],
) -> View {
    let zero = match zero {
        None => View::number(DType::I16, 0.0),
        Some(zero) if zero.len() == 1 => zero.permuted(&[]),
        Some(zero) if zero.rank() == 1 => {
            (0..later).fold(zero.clone(), |view, _| view.unsqueezed(1))
        }
        Some(zero) => zero.clone(),
    };
    let out = p.make_in(DType::I16, &bytes.shape, order);
    p.map_into(&out, &[bytes.clone(), zero], |_, _| "(int16_t)(v0 - v1)".to_owned());
    out
}

pub(super) fn matmul_integer(
    _: &op::MatMulInteger,
    p: &mut Program,
    job: &Job,
) -> Result<Vec<View>> {
    let (a, b) = (&job.inputs[0], &job.inputs[1]);
    let a = centred(p, a, job.inputs.get(2), usize::from(a.rank() > 1), &row_major(a.rank()));
    // With the depth innermost on both sides, compilers vectorise the sums.
    let mut order = row_major(b.rank());
    order[b.rank().saturating_sub(2)..].reverse();
    let b = centred(p, b, job.inputs.get(3), 0, &order);
    Ok(vec![multiply(p, &a, &b, DType::I32, job.shape())])
}

pub(super) fn gemm(operator: &op::Gemm, p: &mut Program, job: &Job) -> Result<Vec<View>> {
    let (dtype, a, b) = (job.dtype(), &job.inputs[0], &job.inputs[1]);
    if !dtype.is_float() || a.rank() != 2 || b.rank() != 2 {
        return Err(fault!(Unsupported, "C has no form for this Gemm"));
    }
    let turn = |view: &View, turns: bool| if turns { view.transposed() } else { view.clone() };
    let (a, b) = (turn(a, operator.transpose_a), turn(b, operator.transpose_b));
    let product = multiply(p, &a, &b, dtype, job.shape());
    let addend = job.inputs.get(2).filter(|_| operator.beta != 0.0);
    if addend.is_none() && operator.alpha == 1.0 {
        return Ok(vec![product]);
    }
    let inputs: Vec<_> = [product].into_iter().chain(addend.cloned()).collect();
    Ok(vec![p.map(dtype, job.shape(), &inputs, |_, v| {
        let term = |(v, factor): (&String, f32)| match factor {
            1.0 => v.clone(),
            _ => format!("{} * {v}", real(factor, dtype)),
        };
        v.iter().zip([operator.alpha, operator.beta]).map(term).collect::<Vec<_>>().join(" + ")
    })])
}
