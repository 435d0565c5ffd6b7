//! Fourier transforms and their windows.

mod cosine_window;
mod dft;
mod fft;
mod matrices;
mod mel_weight_matrix;
mod stft;

pub use cosine_window::Taper;

registry! {
    cosine_window: CosineWindow [BlackmanWindow HammingWindow HannWindow];
    dft: Dft [DFT];
    mel_weight_matrix: MelWeightMatrix;
    stft: Stft [STFT];
}

use super::prelude::*;

/// The operand at `index`, which is one integer that is not below `least`.
fn count(inputs: &Operands<&Fact>, index: usize, name: &str, least: i64) -> Result<Dim> {
    check_single(inputs, index..index + 1)?;
    let count = inputs[index].sizes_or_unknown(1).remove(0);
    if count.number().is_some_and(|count| count < least) {
        return Err(fault!(Operands, "{name} cannot be {count}").at_input(index, ""));
    }
    Ok(count.into_size())
}
