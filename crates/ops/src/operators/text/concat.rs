//! StringConcat.

use onnxsmith_ambient::limits::TENSOR_BYTES;
use onnxsmith_tensor::Text;

use crate::operators::Broadcast;
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug)]
pub struct StringConcat;

impl Operator for StringConcat {
    fn read(_: &mut Reader) -> Result<Self> {
        Ok(StringConcat)
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("StringConcat", inputs).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(DType::String, Broadcast::Numpy.shape(inputs[0], inputs[1])?)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let shape = job.shape(0)?;
        let offsets =
            |x: &Tensor| walk::offsets(&shape, &walk::broadcast_strides(x.shape(), shape.len()));
        let (starts, ends) = (inputs[0].as_slice::<Text>()?, inputs[1].as_slice::<Text>()?);
        let pairs = offsets(&inputs[0]).into_iter().zip(offsets(&inputs[1]));
        let pairs = pairs.map(|(start, end)| [&starts[start][..], &ends[end][..]]);
        // Each node can double the length of a string, which no shape shows.
        let bytes = pairs
            .clone()
            .map(|[start, end]| start.len() + end.len())
            .fold(0, usize::saturating_add);
        let limit = job.context.most_tensor_bytes;
        ensure!(
            bytes <= limit,
            TooLarge,
            "the strings are too large: they pass {}",
            TENSOR_BYTES.at(limit)
        );
        Ok(vec![Tensor::new(&shape, pairs.map(|pair| pair.concat()).collect())?])
    }

    /// The length of the result has no bound in the number of its elements.
    fn folds(&self) -> bool {
        false
    }
}
