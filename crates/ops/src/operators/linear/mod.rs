//! Matrix products and linear algebra.

mod gemm;
mod matmul;
pub(crate) mod product;

registry! {
    gemm: Gemm;
    matmul: MatMul, MatMulInteger;
}
