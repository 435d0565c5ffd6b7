//! Sizes, Python's arithmetic on them, and the checks that export leaves in a graph.
//!
//! Each result is a term of rank 0. The file says that it is a number and not a tensor.

use super::arithmetic::{bitwise, on_pair, power, shift};
use super::prelude::*;

pub(super) const OPERATORS: &[Operator] = &[
    op!("sym_size.int size.int", |c| c.parts(0).0.size(c.int("dim")).scalar()),
    op!("sym_numel numel", |c| c.parts(0).0.len().scalar()),
    op!("sym_stride.int", |c| {
        let (x, axis) = (c.x(), c.int("dim"));
        as_laid_out(c, x.count(&(x.axis(axis) + 1..x.rank()).collect::<Vec<_>>()).scalar())
    }),
    op!("sym_storage_offset", |c| as_laid_out(c, c.x().sheet.int(0))),
    op!("sym_is_contiguous", |c| as_laid_out(c, c.x().sheet.int(1).truth())),
    op!("item _local_scalar_dense", |c| c.x().scalar()),
    op!("is_nonzero", |c| c.x().scalar().truth()),
    op!("python::add", |c| on_numbers(c, |a, b| a + b)),
    op!("python::sub", |c| on_numbers(c, |a, b| a - b)),
    op!("python::mul", |c| on_numbers(c, |a, b| a * b)),
    op!("python::floordiv", |c| on_numbers(c, Term::floor_div)),
    op!("python::mod", |c| on_numbers(c, Term::modulo)),
    op!("python::pow", |c| on_numbers(c, power)),
    op!("python::lshift", |c| on_pair(c, |a, b| shift(a, b, "LEFT"))),
    op!("python::rshift", |c| on_pair(c, |a, b| shift(a, b, "RIGHT"))),
    op!("python::and_", |c| bitwise(c, "And")),
    op!("python::or_", |c| bitwise(c, "Or")),
    op!("python::truediv", |c| c.x().cast(DType::F64) / c.tensor(1).cast(DType::F64)),
    op!("python::neg", |c| -c.x()),
    op!("python::pos", |c| c.x()),
    op!("python::abs", |c| c.x().abs()),
    op!("python::trunc python::sym_int", |c| c.x().long()),
    op!("python::floor", |c| c.x().cast(DType::F64).floor().long()),
    op!("python::ceil", |c| c.x().cast(DType::F64).ceil().long()),
    op!("python::round", |c| c.x().cast(DType::F64).round().long()),
    op!("python::sym_float", |c| c.x().cast(DType::F64)),
    op!("python::sym_sqrt python::_sym_sqrt", |c| c.x().cast(DType::F64).sqrt()),
    op!(
        "_assert_async _assert_scalar _assert_tensor_metadata sym_constrain_range sym_constrain_range_for_size",
        |c| {
            c.ignore(&c.arguments.iter().map(|it| it.name.as_str()).collect::<Vec<_>>());
            Value::None
        }
    ),
];

/// Python adds booleans as integers.
fn on_numbers<'g>(c: &Call<'g>, step: fn(Term<'g>, Term<'g>) -> Term<'g>) -> Term<'g> {
    on_pair(c, |a, b| if a.is_float() { step(a, b) } else { step(a.long(), b.long()) })
}

/// The answer holds for a contiguous tensor at the start of its storage.
fn as_laid_out<'g>(c: &Call<'g>, answer: Term<'g>) -> Term<'g> {
    match &c.layout {
        Some(layout) if layout.offset == 0 && layout.is_contiguous() => answer,
        _ => c.refuse("it asks about the memory of a tensor that is not contiguous"),
    }
}
