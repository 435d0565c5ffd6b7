//! MaxUnpool. Its indices are offsets into the whole output, whatever shape that is given.

use crate::operators::Window;
use crate::operators::prelude::*;

/// The operands are the maxima, their offsets and, optionally, the shape of the output.
#[derive(Clone, Debug)]
pub struct MaxUnpool {
    pub window: Window,
}

impl Operator for MaxUnpool {
    fn read(node: &mut Reader) -> Result<Self> {
        Ok(MaxUnpool { window: Window::read(node)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        self.window.write(b.node("MaxUnpool", inputs)).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, window) = (inputs[0], &self.window);
        let (sizes, dims) = (window.spatial(x)?, x.dims()?);
        if inputs[1].contradicts(&Fact::new(None, dims.to_vec())) {
            return Err(fault!(Operands, "the indices must have the shape {}", show_shape(dims))
                .at_input(1, ""));
        }
        if let Some(shape) = inputs.get(2) {
            check_size(2, "the shape", &dims_of_rank(inputs, 2, 1)?[0], &dims.len().into())?;
            let sizes = shape.sizes_or_unknown(dims.len());
            return Ok(vec![x.reshaped(as_shape(sizes, 2)?)]);
        }
        let spread = sizes.iter().enumerate().map(|(axis, size)| {
            let (begin, end) = window.explicit_pads(axis);
            (size - 1) * window.stride(axis) + (window.reach(axis) - begin - end)
        });
        Ok(vec![x.reshaped(as_shape(dims[..2].iter().cloned().chain(spread).collect(), 0)?)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let shape = job.shape(0)?;
        let mut out = vec![0.0; shape.iter().product()];
        for (value, index) in inputs[0].to_vec::<f64>()?.into_iter().zip(inputs[1].to_vec::<i64>()?)
        {
            let place = usize::try_from(index).ok().and_then(|index| out.get_mut(index));
            *place.ok_or_else(|| {
                fault!(Operands, "the index {index} is outside the output").at_input(1, "")
            })? = value;
        }
        Ok(vec![walk::narrowed(&shape, out, inputs[0].dtype())?])
    }
}
