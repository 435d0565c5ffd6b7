//! The runtime's fused steps, and vector kernels for single nodes.
//!
//! A step that declines does so before it prints anything. Its nodes are then printed one by one.

mod attention;
mod chain;
mod convolution;
mod integer;
mod linear;
mod packing;
mod pool;
mod rows;

use onnxsmith_runtime::outline::Form;

pub(super) use convolution::spread;
pub(super) use linear::stacked_product;
pub(super) use packing::{Layout, packed};
pub(super) use pool::{mean, pool};

use prelude::*;

/// What the step's function is called, if not after its first node.
pub(super) fn name(form: &Form) -> Option<&'static str> {
    match form {
        Form::Attention(_) => Some("attention"),
        Form::LayerNorm(_) => Some("layer_norm"),
        Form::Product(product) => Some(if product.window.is_some() { "conv" } else { "linear" }),
        Form::Chain(_) | Form::Softmax(_) => None,
    }
}

/// `shape` is that of the result, which is not empty.
pub(super) fn print(p: &mut Program, form: &Form, scope: &Scope, shape: &[usize]) -> Option<View> {
    match form {
        Form::Chain(chain) => chain::print(p, chain, scope, shape),
        Form::Product(product) if product.integers.is_some() => {
            integer::print(p, product, scope, shape)
        }
        _ if !p.is_fast_for(DType::F32) => None,
        Form::Product(product) if product.window.is_some() => {
            convolution::print(p, product, scope, shape)
        }
        Form::Product(product) => linear::print(p, product, scope, shape),
        Form::Attention(attention) => attention::print(p, attention, scope, shape),
        Form::LayerNorm(norm) => rows::layer_norm(p, norm, scope, shape),
        Form::Softmax(softmax) => rows::softmax(p, softmax, scope, shape),
    }
}

/// What every step's file uses.
mod prelude {
    pub(super) use onnxsmith_tensor::{DType, Tensor};

    pub(super) use super::super::lanes::PANEL;
    pub(super) use super::super::program::Program;
    pub(super) use super::super::routine::{Routine, code, replaced};
    pub(super) use super::super::scalar::float;
    pub(super) use super::super::translate::Scope;
    pub(super) use super::super::view::{View, channels_last, row_major};
}
