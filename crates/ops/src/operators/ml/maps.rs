//! The operators that take or give maps.
//!
//! The specification speaks of outputs of rank 1, but ONNX Runtime gives a matrix of one row, and
//! converters declare that.

use onnxsmith_tensor::Text;

use super::attributes::{check_element_type, count, exactly_one};
use super::samples::rows_of_width;
use super::table::{Repeated, Table, pick};
use crate::operators::prelude::*;
use crate::{Container, Fault};

fn entries(datum: &Datum) -> Result<(&Tensor, &Tensor)> {
    match datum {
        Datum::Map { keys, values } if keys.len() == values.len() => Ok((keys, values)),
        _ => Err(wrong_kind("a map", datum)),
    }
}

fn wrong_kind(expected: &str, found: &Datum) -> Fault {
    fault!(Type, "the input must be {expected}").at_input(0, format!("is {}", found.kind()))
}

/// A zero of a numeric type, or else the text.
fn blank(dtype: DType, text: &str) -> Result<Tensor> {
    Ok(match dtype {
        DType::String => Tensor::scalar(Text::from(text)),
        _ => Tensor::scalar(0i64).cast(dtype)?,
    })
}

#[derive(Clone, Copy, Debug)]
pub struct CastMap {
    to: DType,
    /// The length of the output, if the keys are positions in it.
    sparse_len: Option<usize>,
}

impl CastMap {
    fn convert(&self, values: &Tensor) -> Result<Tensor> {
        fn parse<T: std::str::FromStr>(values: &Tensor, to: DType) -> Result<Vec<T>> {
            let number = |text: &Text| {
                let text = String::from_utf8_lossy(text);
                let fault =
                    || fault!(Operands, "{text:?} is no number of type {to}").at_input(0, "");
                text.trim().parse().map_err(|_| fault())
            };
            values.as_slice::<Text>()?.iter().map(number).collect()
        }
        // As by C's `%f`.
        let print = |x: f64| Text::from(format!("{x:.6}").to_lowercase());
        Ok(match (values.dtype(), self.to) {
            (DType::String, DType::F32) => Tensor::vector(parse::<f32>(values, self.to)?),
            (DType::String, DType::I64) => Tensor::vector(parse::<i64>(values, self.to)?),
            (DType::F32, DType::String) => {
                Tensor::vector(values.to_vec()?.into_iter().map(print).collect())
            }
            _ => values.cast(self.to)?,
        })
    }
}

impl Operator for CastMap {
    const ON_DATA: bool = true;

    fn read(node: &mut Reader) -> Result<Self> {
        let types =
            [("TO_FLOAT", DType::F32), ("TO_STRING", DType::String), ("TO_INT64", DType::I64)];
        let is_sparse = node.choice("map_form", &[("DENSE", false), ("SPARSE", true)])?;
        let len = node.int("max_map").unwrap_or(1);
        let sparse_len = is_sparse.then(|| count("max_map", len, 1)).transpose()?;
        Ok(CastMap { to: node.choice("cast_to", &types)?, sparse_len })
    }

    fn infer(&self, _: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(
            self.to,
            vec![Dim::ONE, self.sparse_len.map_or_else(Dim::unknown, Dim::from)],
        )])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, scope: &mut dyn Scope) -> Result<Vec<Datum>> {
        let (keys, values) = entries(&inputs[0])?;
        let keys = keys.to_vec::<i64>()?;
        let mut positions: Vec<_> = (0..keys.len()).map(Some).collect();
        positions.sort_by_key(|position| position.map(|position| keys[position]));
        if let Some(len) = self.sparse_len {
            check_output_size(&[1, len], self.to, &scope.context())?;
            positions = vec![None; len];
            for (position, &key) in keys.iter().enumerate() {
                let slot = usize::try_from(key).ok().and_then(|key| positions.get_mut(key));
                let fault = || fault!(Operands, "the key {key} is out of range for {len} places");
                *slot.ok_or_else(|| fault().at_input(0, ""))? = Some(position);
            }
        }
        // The odd spelling of zero is ONNX Runtime's.
        let gap = blank(self.to, "0.f")?;
        Ok(vec![pick(&self.convert(values)?, &positions, &gap, &[1, positions.len()])?.into()])
    }
}

#[derive(Clone, Debug)]
pub struct DictVectorizer {
    vocabulary: Tensor,
}

impl Operator for DictVectorizer {
    const ON_DATA: bool = true;

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(DictVectorizer {
            vocabulary: exactly_one(node, &["int64_vocabulary", "string_vocabulary"])?,
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (key, value) = match inputs[0].container.as_deref() {
            Some(Container::Map { key, value }) => (*key, *value),
            _ => (None, None),
        };
        check_element_type(key, self.vocabulary.dtype(), "the words of the vocabulary")?;
        Ok(vec![Fact::new(value, vec![Dim::ONE, self.vocabulary.len().into()])])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, _: &mut dyn Scope) -> Result<Vec<Datum>> {
        let (keys, values) = entries(&inputs[0])?;
        self.infer(&[&Fact::of_datum(&inputs[0])].into())?;
        let positions = Table::new(keys.clone(), Repeated::Last).positions(&self.vocabulary)?;
        Ok(vec![
            pick(values, &positions, &blank(values.dtype(), "")?, &[1, positions.len()])?.into(),
        ])
    }
}

#[derive(Clone, Debug)]
pub struct ZipMap {
    labels: Tensor,
}

impl Operator for ZipMap {
    const ON_DATA: bool = true;

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(ZipMap { labels: exactly_one(node, &["classlabels_int64s", "classlabels_strings"])? })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        rows_of_width(inputs[0], self.labels.len())?;
        let map = Container::Map { key: Some(self.labels.dtype()), value: Some(DType::F32) };
        Ok(vec![Fact::sequence(map.into())])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, _: &mut dyn Scope) -> Result<Vec<Datum>> {
        let x = inputs[0].as_tensor().ok_or_else(|| wrong_kind("a tensor", &inputs[0]))?;
        self.infer(&[&Fact::of_datum(&inputs[0])].into())?;
        // A map has a repeated label once, with its last score.
        let last = Table::new(self.labels.clone(), Repeated::Last).positions(&self.labels)?;
        let columns: Vec<_> =
            (0..last.len()).filter(|&column| last[column] == Some(column)).collect();
        let keys = walk::take_blocks(&self.labels, &[columns.len()], &columns, 1)?;
        let map = |row: &[f32]| Datum::Map {
            keys: keys.clone(),
            values: Tensor::vector(columns.iter().map(|&column| row[column]).collect()),
        };
        Ok(vec![x.as_slice()?.chunks_exact(self.labels.len()).map(map).collect()])
    }
}
