//! Matrix products and linear algebra.

mod det;
mod einsum;
mod equation;
mod gemm;
mod grouped_matmul;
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
