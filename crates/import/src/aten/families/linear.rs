//! Products of vectors, matrices and tensors.

use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("matmul linalg_matmul mm bmm mv dot vdot", |c| product(c.x(), c.tensor(1))),
    op!("linear", |c| linear(c.x(), c.tensor("weight"), c.maybe("bias"))),
    op!("addmm", |c| {
        let (bias, a, b) = (c.x(), c.tensor(1), c.tensor(2));
        let is_plain =
            c.float("alpha") == 1.0 && c.float("beta") == 1.0 && a.is_float() && !a.is_empty();
        if is_plain { a.node("Gemm").inputs(&[b, bias]).one() } else { added(c, product(a, b)) }
    }),
    op!("addmv baddbmm", |c| added(c, product(c.tensor(1), c.tensor(2)))),
    op!("addbmm", |c| added(c, product(c.tensor(1), c.tensor(2)).sum(&[0], false))),
    op!("addr", |c| {
        let [_, a, b] = c.promoted([0, 1, 2]);
        added(c, a.append_axes(1) * b)
    }),
    op!("outer ger", |c| {
        let [a, b] = c.promoted([0, 1]);
        a.append_axes(1) * b
    }),
    op!("inner", |c| match (c.x(), c.tensor(1)) {
        (a, b) if a.rank() == 0 || b.rank() == 0 => a * b,
        (a, b) => contracted(a, b, &[-1], &[-1]),
    }),
    op!("tensordot", |c| contracted(c.x(), c.tensor(1), &c.ints(2), &c.ints(3))),
    op!("linalg_vecdot", |c| (c.x() * c.tensor(1)).sum(&[c.int("dim")], false)),
    op!("linalg_multi_dot chain_matmul", |c| c
        .tensors(0)
        .into_iter()
        .reduce(product)
        .map_or(Value::Other, Value::from)),
    op!("bilinear", |c| {
        let weight = c.tensor("weight");
        let half = product(c.x(), weight.swap(0, 1).merge(1, 2)).replace_axes(
            -1,
            -1,
            &[weight.sizes([0, 2])],
        );
        let whole = (half * c.tensor(1).unsqueeze(&[-2])).sum(&[-1], false);
        c.maybe("bias").map_or(whole, |bias| whole + bias)
    }),
    Operator { sharing: Sharing::Untraceable, ..op!("einsum", einsum) },
    op!("kron", |c| {
        let [a, b] = c.promoted([0, 1]);
        let rank = a.rank().max(b.rank());
        let (a, b) = (a.at_rank(rank), b.at_rank(rank));
        let every_other = |first| (0..rank).map(|axis| 2 * axis + first).collect::<Vec<_>>();
        (a.unsqueeze(&every_other(1)) * b.unsqueeze(&every_other(0))).reshape(a.shape() * b.shape())
    }),
    op!("cross linalg_cross", |c| {
        let (a, b) = (c.x(), c.tensor(1));
        let first_of_three = (0..a.rank()).find(|&axis| a.dim(axis).number() == Some(3));
        let axis = c.int_or("dim", first_of_three.unwrap_or(0));
        let turned = |x: Term<'g>, by: i64| {
            x.gather(axis, c.sheet.ints(&[by % 3, (by + 1) % 3, (by + 2) % 3]))
        };
        turned(a, 1) * turned(b, 2) - turned(a, 2) * turned(b, 1)
    }),
    op!("linalg_det det", |c| match c.x().dim(-1).number() {
        Some(0) => c.x().number(1.0).expand(c.x().sizes(0..c.x().rank() - 2)),
        _ => c.x().map("Det"),
    }),
    op!("linalg_matrix_power matrix_power", |c| {
        let (x, exponent) = (c.x(), c.int("n"));
        let mut square = if exponent < 0 { inverse(c, x) } else { x };
        let mut result = None;
        for bit in 0..64 - exponent.unsigned_abs().leading_zeros() {
            if exponent.unsigned_abs() >> bit & 1 == 1 {
                result = Some(result.map_or(square, |result| product(result, square)));
            }
            square = product(square, square);
        }
        result.unwrap_or(identity(x))
    }),
    op!("linalg_inv inverse", |c| inverse(c, c.x())),
    op!("linalg_solve", |c| {
        let (a, b) = (c.x(), c.tensor(1));
        let is_vector = b.rank() == 1 || b.dims() == a.dims()[..(a.rank() - 1).max(0) as usize];
        match (c.flag("left"), is_vector) {
            (true, true) => solved(c, a, b.append_axes(1)).squeeze(&[-1]),
            (true, false) => solved(c, a, b),
            (false, _) => solved(c, a.t(), b.t()).t(),
        }
    }),
    op!("linalg_vander", |c| {
        let x = c.accumulated().at_rank(1);
        let powers = c.size_or("N", x.size(-1)).count_up().cast_like(x);
        super::arithmetic::power(x.append_axes(1), powers)
    }),
];

/// A sum of nothing is 0, which not every runtime knows.
pub(super) fn product<'g>(a: Term<'g>, b: Term<'g>) -> Term<'g> {
    let result = a.matmul(b);
    if a.is_empty() { result.filled(0.0) } else { result }
}

pub(super) fn linear<'g>(x: Term<'g>, weight: Term<'g>, bias: Option<Term<'g>>) -> Term<'g> {
    if x.rank() == 2 && weight.rank() == 2 && x.is_float() && !x.is_empty() {
        return x.node("Gemm").input(weight).input(bias).set("transB", true).one();
    }
    let plain = product(x, if weight.rank() == 2 { weight.t() } else { weight });
    bias.map_or(plain, |bias| plain + bias)
}

/// `beta * self + alpha * product`, where a `beta` of 0 also drops NaN.
fn added<'g>(c: &Call<'g>, product: Term<'g>) -> Term<'g> {
    let (scaled, base) = (product * c.like("alpha", product), c.like(0, product));
    if c.get("beta").as_float() == Some(0.0) {
        scaled
    } else {
        scaled + base * c.like("beta", product)
    }
}

fn contracted<'g>(a: Term<'g>, b: Term<'g>, of_a: &[i64], of_b: &[i64]) -> Term<'g> {
    // An axis of size 1 is broadcast.
    let widened = |x: Term<'g>, own: &[i64], other: Term<'g>, theirs: &[i64]| {
        x.permute(&[x.other_axes(own), own.to_vec()].concat()).expand(other.sizes(theirs.to_vec()))
    };
    let (free_a, free_b) = (a.other_axes(of_a), b.other_axes(of_b));
    let (left, right) = (widened(a, of_a, b, of_b), widened(b, of_b, a, of_a));
    let depth = left.count(&(free_a.len() as i64..a.rank()).collect::<Vec<_>>());
    let matrix = product(
        left.regroup(&[a.count(&free_a), depth]),
        right.regroup(&[b.count(&free_b), depth]).t(),
    );
    matrix.regroup(&[a.sizes(free_a), b.sizes(free_b)])
}

fn einsum<'g>(c: &Call<'g>) -> Term<'g> {
    c.ignore(&["path"]);
    let equation: String = c.text("equation").split_whitespace().collect();
    let (left, output) =
        equation.split_once("->").map_or((&*equation, None), |(a, b)| (a, Some(b)));
    let mut operands = c.promoted_list(1);
    // ONNX wants every ellipsis to stand for the same axes, and runtimes take only small letters.
    let mut letters: Vec<char> = left.chars().filter(char::is_ascii_alphabetic).collect();
    letters.sort_unstable();
    let once: String =
        letters.chunk_by(char::eq).filter(|it| it.len() == 1).map(|it| it[0]).collect();
    letters.dedup();
    let named = |term: &str| term.chars().filter(char::is_ascii_alphabetic).count() as i64;
    let spreads: Vec<i64> =
        left.split(',').zip(&operands).map(|(term, x)| x.rank() - named(term)).collect();
    let spread = spreads.iter().copied().max().unwrap_or(0);
    if letters.len() as i64 + spread > 26
        || spreads.len() != operands.len()
        || spreads.iter().any(|&it| it < 0)
    {
        return c.refuse("its equation does not fit its operands, or has more than 26 axes");
    }
    let spelled = |term: &str, own: i64| -> Vec<u8> {
        let letter =
            |it| letters.iter().position(|&known| known == it).map(|at| at as i64 + spread);
        let (before, after) = term.split_once("...").unwrap_or((term, ""));
        let middle = if term.contains("...") { spread - own..spread } else { 0..0 };
        let axes =
            before.chars().filter_map(letter).chain(middle).chain(after.chars().filter_map(letter));
        axes.map(|axis| b'a' + axis as u8).collect()
    };
    let mut terms: Vec<_> =
        left.split(',').zip(spreads).map(|(term, own)| spelled(term, own)).collect();
    drop_broadcast_axes(&mut terms, &mut operands);
    let output = spelled(output.unwrap_or(&format!("...{once}")), spread);
    let equation = [terms.join(&b','), output].join(&b"->"[..]);
    c.sheet
        .node("Einsum")
        .inputs(&operands)
        .set("equation", &*String::from_utf8_lossy(&equation))
        .one()
}

/// PyTorch broadcasts a named axis of size 1, and ONNX does not.
fn drop_broadcast_axes(terms: &mut [Vec<u8>], operands: &mut [Term]) {
    let is_single = |x: Term, axis: usize| x.dim(axis as i64).number() == Some(1);
    let axes = terms
        .iter()
        .zip(&*operands)
        .flat_map(|(term, &x)| term.iter().enumerate().map(move |(axis, &it)| (it, x, axis)));
    let long: Vec<u8> = axes.filter(|&(_, x, axis)| !is_single(x, axis)).map(|it| it.0).collect();
    for (term, x) in terms.iter_mut().zip(operands) {
        for axis in (0..term.len()).rev() {
            if is_single(*x, axis) && long.contains(&term[axis]) {
                term.remove(axis);
                *x = x.squeeze(&[axis as i64]);
            }
        }
    }
}

fn identity(like: Term) -> Term {
    like.positions(-2).equal(like.positions(-1)).cast_like(like).expand_like(like)
}

fn inverse<'g>(c: &Call<'g>, x: Term<'g>) -> Term<'g> {
    solved(c, x, identity(x))
}

/// Gauss-Jordan elimination with row pivoting, written out, for the small matrices of geometry.
fn solved<'g>(c: &Call<'g>, a: Term<'g>, b: Term<'g>) -> Term<'g> {
    const MOST_ROWS: i64 = 32;
    let size = a.fixed(-1);
    if size > MOST_ROWS {
        return c.refuse(format!("the matrix has {size} rows, and the limit is {MOST_ROWS}"));
    }
    let batch = |x: Term<'g>| c.sheet.list([x.sizes(0..x.rank() - 1), x.ints(&[1])]);
    let start = c.sheet.concat(&[a.expand(batch(b)), b.expand(batch(a))], -1);
    let rows = start.positions(-2);
    let reduced = (0..size).fold(start, |matrix, step| {
        let candidates = matrix.slice(-1, step, step + 1).abs().unless(rows.less(step), -1);
        let is_pivot = rows.equal(candidates.position_of(true, -2, true));
        let pivot = matrix.unless(!is_pivot, 0).sum(&[-2], true);
        let swapped = matrix.unless(is_pivot, matrix.slice(-2, step, step + 1));
        let unit = pivot / pivot.slice(-1, step, step + 1);
        (swapped - swapped.slice(-1, step, step + 1) * unit).unless(rows.equal(step), unit)
    });
    reduced.slice(-1, size, i64::MAX)
}
