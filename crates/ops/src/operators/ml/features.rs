//! The operators that select and join columns.

use super::attributes::{check_len, count};
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug)]
pub struct ArrayFeatureExtractor;

impl Operator for ArrayFeatureExtractor {
    fn read(_: &mut Reader) -> Result<Self> {
        Ok(ArrayFeatureExtractor)
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let mut shape = match inputs[0].dims()? {
            [] => return Err(fault!(Operands, "a scalar has no features").at_input(0, "")),
            [_] => vec![Dim::ONE],
            [outer @ .., _] => outer.to_vec(),
        };
        shape.push(inputs[1].dims().map_or_else(|_| Dim::unknown(), Dim::product));
        Ok(vec![inputs[0].reshaped(shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        let (rows, width, _) = walk::around(x.shape(), x.rank() - 1);
        let mut columns = Vec::new();
        for index in inputs[1].to_vec::<i64>()? {
            if index < 0 {
                return Err(fault!(Operands, "the index {index} is negative").at_input(1, ""));
            }
            columns.push(position(index, width)?);
        }
        let starts =
            (0..rows).flat_map(|row| columns.iter().map(move |column| row * width + column));
        Ok(vec![walk::take_blocks(x, &job.shape(0)?, &starts.collect::<Vec<_>>(), 1)?])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}

#[derive(Clone, Debug)]
pub struct FeatureVectorizer {
    /// The columns that each input gets. It is cut to them, or padded with zeros.
    widths: Option<Vec<usize>>,
}

impl FeatureVectorizer {
    /// The number of rows of an input, and of the columns that it gets.
    fn extent(&self, inputs: &Operands<&Fact>, index: usize) -> Result<(Dim, Dim)> {
        let x = inputs.get(index).ok_or_else(|| fault!(Form, "input {index} is left out"))?;
        let (rows, width) = match x.shape.as_deref() {
            None => (Dim::unknown(), Dim::unknown()),
            Some([]) => {
                return Err(fault!(Operands, "a scalar has no features").at_input(index, ""));
            }
            Some([width]) => (Dim::ONE, width.clone()),
            Some([rows, inner @ ..]) => (rows.clone(), Dim::product(inner)),
        };
        Ok((rows, self.widths.as_ref().map_or(width, |widths| widths[index].into())))
    }
}

impl Operator for FeatureVectorizer {
    fn read(node: &mut Reader) -> Result<Self> {
        let Some(sizes) = node.ints("inputdimensions") else {
            return Ok(FeatureVectorizer { widths: None });
        };
        check_len("inputdimensions", sizes.len(), node.operands.0.len())?;
        let widths = sizes.into_iter().map(|size| count("inputdimensions", size, 0));
        Ok(FeatureVectorizer { widths: Some(widths.collect::<Result<_>>()?) })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (mut rows, mut total) = self.extent(inputs, 0)?;
        for index in 1..inputs.0.len() {
            let (own_rows, width) = self.extent(inputs, index)?;
            if own_rows.differs(&rows) {
                return Err(fault!(Operands, "every input must have {rows} rows")
                    .at_input(index, format!("has {own_rows}")));
            }
            if own_rows.number().is_some() {
                rows = own_rows;
            }
            total = total + width;
        }
        Ok(vec![Fact::new(DType::F32, vec![rows, total])])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let shape = job.shape(0)?;
        let (mut joined, mut start) = (vec![0f32; shape[0] * shape[1]], 0);
        for (index, x) in inputs.iter().enumerate() {
            let (values, own) = (x.to_vec::<f32>()?, x.len() / shape[0]);
            let width = self.widths.as_ref().map_or(own, |widths| widths[index]);
            let kept = width.min(own);
            for (row, target) in joined.chunks_exact_mut(shape[1]).enumerate() {
                target[start..][..kept].copy_from_slice(&values[row * own..][..kept]);
            }
            start += width;
        }
        Ok(vec![Tensor::new(&shape, joined)?])
    }
}
