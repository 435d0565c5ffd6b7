//! Recurrent layers.

mod activation;
mod layer;
mod run;
pub(crate) mod unroll;

pub use activation::Activation;
pub use layer::{Cell, Direction};

registry! {
    layer: Recurrent [RNN GRU LSTM];
}
