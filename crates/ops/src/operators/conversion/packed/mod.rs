//! DequantizePacked, for the block formats of GGUF files.

mod formats;
mod formula;

use formats::{FORMATS, Format};

use crate::operators::Reshape;
use crate::operators::prelude::*;

#[derive(Clone, Debug)]
pub struct DequantizePacked {
    format: &'static Format,
    shape: Vec<usize>,
    output: DType,
}

impl DequantizePacked {
    fn blocks(&self) -> usize {
        self.shape.iter().product::<usize>() / self.format.elements
    }

    fn sizes(&self) -> Vec<i64> {
        self.shape.iter().map(|&size| size as i64).collect()
    }

    fn as_arithmetic(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if self.blocks() == 0 {
            return Ok(vec![b.constant(walk::zeros(&self.shape, self.output)?)]);
        }
        let formula = self.format.formula()?;
        let rows = b.ints(&[self.blocks() as i64, self.format.bytes as i64]);
        let blocks = b.add(Reshape::default(), [inputs[0], rows])?;
        let blocks = super::as_floats(b, blocks)?;
        let (values, shape) =
            (formula.build(b, blocks, self.format.elements)?, b.ints(&self.sizes()));
        let y = b.add(Reshape::default(), [values, shape])?;
        Ok(vec![b.cast(y, self.output)?])
    }
}

impl Operator for DequantizePacked {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "arithmetic on the bytes of each block", build: Self::as_arithmetic }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let formats: Vec<_> = FORMATS.iter().map(|format| (format.name, format)).collect();
        let format = node.choice("format", &formats)?;
        let sizes = node.ints("shape").unwrap_or_default();
        let shape: Option<Vec<usize>> = sizes.iter().map(|&size| size.try_into().ok()).collect();
        let shape = shape.filter(|shape| {
            onnxsmith_tensor::element_count(shape).is_some()
                && shape.last().is_some_and(|row| row % format.elements == 0)
        });
        let shape = shape.ok_or_else(|| {
            let (shown, elements) = (show_shape(&sizes), format.elements);
            fault!(Operands, "{shown} is no shape whose rows are blocks of {elements} elements")
                .at_attribute("shape", "")
        })?;
        Ok(DequantizePacked {
            format,
            shape,
            output: node.dtype("output_dtype")?.unwrap_or(DType::F32),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let node = b.node("DequantizePacked", inputs).set("format", self.format.name);
        node.set("output_dtype", self.output).set("shape", self.sizes()).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, bytes) = (inputs[0], self.blocks() * self.format.bytes);
        let misfits =
            |dims: &[Dim]| dims.len() != 1 || dims[0].size().is_some_and(|len| len != bytes);
        if x.dims().is_ok_and(misfits) {
            return Err(fault!(Operands, "the shape takes a list of {bytes} bytes, not {x}")
                .at_input(0, "")
                .at_attribute("shape", ""));
        }
        Ok(vec![Fact::new(
            self.output,
            self.sizes().into_iter().map(Dim::from).collect::<Vec<_>>(),
        )])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let (formula, mut values) = (self.format.formula()?, Vec::new());
        for block in inputs[0].as_slice::<u8>()?.chunks_exact(self.format.bytes) {
            values.extend((0..self.format.elements).map(|element| formula.value(block, element)));
        }
        Ok(vec![Tensor::new(&self.shape, values)?.cast(self.output)?])
    }

    /// Folding would undo the quantisation of the weights.
    fn folds(&self) -> bool {
        false
    }
}
