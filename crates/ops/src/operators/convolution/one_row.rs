//! For toolchains whose convolutions and pools take only images of two axes.

use crate::operators::compose;
use crate::operators::prelude::*;

/// Computes on a line as on an image of one row. The first `images` operands get that axis.
pub(super) fn on_one_row(
    b: &mut Builder,
    inputs: &Operands<ValueId>,
    images: usize,
    operator: impl Operator,
) -> Result<Vec<ValueId>> {
    ensure!(b.fact(inputs[0]).rank()? == 3, Unsupported, "it has more than one spatial axis");
    let mut operands = inputs.clone();
    for image in operands.0[..images].iter_mut().flatten() {
        *image = compose::unsqueeze(b, *image, &[2])?;
    }
    let outputs = b.add_all(operator, operands)?;
    outputs.into_iter().map(|output| compose::squeeze(b, output, 2)).collect()
}
