//! What happens to a product on its way to memory.

use crate::Activation;
use crate::buffer::assert_len;

/// Makes a kernel store `activation(product + bias + residual)`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Epilogue<'a> {
    /// One value for each column, or output channel.
    pub bias: Option<&'a [f32]>,
    /// Laid out like the output.
    pub residual: Option<&'a [f32]>,
    pub activation: Activation,
}

impl Epilogue<'_> {
    #[track_caller]
    pub(crate) fn assert_fits(&self, rows: usize, cols: usize) {
        if let Some(bias) = self.bias {
            assert_len("the bias", bias, &[cols]);
        }
        if let Some(residual) = self.residual {
            assert_len("the residual", residual, &[rows, cols]);
        }
    }
}
