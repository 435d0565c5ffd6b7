//! Matrix products and linear algebra.

pub(crate) mod compose;
mod det;
mod einsum;
mod equation;
mod gemm;
mod grouped_matmul;
pub(crate) mod layouts;
mod matmul;
pub(crate) mod product;

pub use equation::Equation;

registry! {
    det: Det;
    einsum: Einsum;
    gemm: Gemm;
    grouped_matmul: GroupedMatMul;
    matmul: MatMul, MatMulInteger;
}
