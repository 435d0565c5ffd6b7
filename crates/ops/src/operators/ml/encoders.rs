//! The operators that look each element up in a list of categories.

use onnxsmith_graph::AttributeValue;

use super::attributes::{check_element_type, check_len, exactly_one, list};
use super::table::{Repeated, Table, pick};
use crate::operators::prelude::*;

/// LabelEncoder, and CategoryMapper, which is its first version with integers of its own choice.
#[derive(Debug)]
pub struct LabelEncoder {
    /// One for each element type that the input may have.
    mappings: Vec<Mapping>,
}

#[derive(Debug)]
struct Mapping {
    table: Table,
    values: Tensor,
    default: Tensor,
}

impl Mapping {
    fn new(node: &Reader, keys: Tensor, values: Tensor, repeated: Repeated) -> Result<Mapping> {
        ensure!(
            keys.len() == values.len(),
            Form,
            "there are {} keys, but {} values",
            keys.len(),
            values.len()
        );
        let default = default_value(node, values.dtype())?;
        Ok(Mapping { table: Table::new(keys, repeated), values, default })
    }
}

fn default_value(node: &Reader, dtype: DType) -> Result<Tensor> {
    let (int, float) = (node.int("default_int64"), node.float("default_float"));
    let text = node.attribute("default_string");
    if let Some(tensor) = list(node, "default_tensor")? {
        check_len("default_tensor", tensor.len(), 1)?;
        if tensor.dtype() != dtype {
            let fault = fault!(Form, "the default must be of type {dtype}, like the values");
            return Err(fault.at_attribute("default_tensor", format!("is {}", tensor.dtype())));
        }
        return Ok(tensor);
    }
    Ok(match (dtype, text) {
        (DType::String, Some(AttributeValue::String(text))) => Tensor::scalar(text.clone()),
        (DType::String, _) => Tensor::scalar(b"_Unused".to_vec()),
        (DType::I64, _) => Tensor::scalar(int.unwrap_or(-1)),
        (DType::F32, _) => Tensor::scalar(float.unwrap_or(-0.0)),
        _ => Tensor::scalar(if dtype.is_float() { -0.0 } else { -1.0 }).cast(dtype)?,
    })
}

impl LabelEncoder {
    fn both_ways(node: &Reader, texts: &str, numbers: Option<Vec<i64>>) -> Result<LabelEncoder> {
        let texts = Tensor::vector(node.texts(texts).unwrap_or_default().to_vec());
        let numbers = Tensor::vector(numbers.unwrap_or_else(|| (0..texts.len() as i64).collect()));
        let forth = Mapping::new(node, texts.clone(), numbers.clone(), Repeated::Last)?;
        Ok(LabelEncoder {
            mappings: vec![forth, Mapping::new(node, numbers, texts, Repeated::Last)?],
        })
    }

    fn mapping(&self, x: &Fact) -> Result<&Mapping> {
        let keys = |mapping: &Mapping| mapping.table.keys.dtype();
        let dtype = if self.mappings.len() > 1 { Some(x.known_dtype()?) } else { x.dtype };
        let fitting = self.mappings.iter().find(|mapping| Some(keys(mapping)) == dtype);
        let mapping = fitting.unwrap_or(&self.mappings[0]);
        check_element_type(dtype, keys(mapping), "the keys")?;
        Ok(mapping)
    }
}

impl Operator for LabelEncoder {
    fn read(node: &mut Reader) -> Result<Self> {
        if node.op_type() == "CategoryMapper" {
            let numbers = node.ints("cats_int64s").unwrap_or_default();
            return Self::both_ways(node, "cats_strings", Some(numbers));
        }
        if node.opset < 2 {
            return Self::both_ways(node, "classes_strings", None);
        }
        let keys =
            exactly_one(node, &["keys_strings", "keys_int64s", "keys_floats", "keys_tensor"])?;
        let values = ["values_strings", "values_int64s", "values_floats", "values_tensor"];
        let repeated = if node.opset < 4 { Repeated::First } else { Repeated::Last };
        Ok(LabelEncoder {
            mappings: vec![Mapping::new(node, keys, exactly_one(node, &values)?, repeated)?],
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(self.mapping(inputs[0])?.values.dtype(), inputs[0].shape.clone())])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let Mapping { table, values, default } = self.mapping(job.inputs[0])?;
        Ok(vec![pick(values, &table.positions(&inputs[0])?, default, inputs[0].shape())?])
    }
}

#[derive(Debug)]
pub struct OneHotEncoder {
    categories: Table,
    allows_unknown: bool,
}

impl Operator for OneHotEncoder {
    fn read(node: &mut Reader) -> Result<Self> {
        let categories = exactly_one(node, &["cats_int64s", "cats_strings"])?;
        Ok(OneHotEncoder {
            categories: Table::new(categories, Repeated::Last),
            allows_unknown: node.flag("zeros").unwrap_or(true),
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, categories) = (inputs[0], &self.categories.keys);
        if x.dtype == Some(DType::String) || categories.dtype() == DType::String {
            check_element_type(x.dtype, categories.dtype(), "the categories")?;
        }
        Ok(vec![Fact::new(DType::F32, [x.dims()?, &[categories.len().into()]].concat())])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, width) = (&inputs[0], self.categories.keys.len());
        let positions = if x.dtype().is_float() {
            // NaN would otherwise be category 0.
            let found = self.categories.positions(&x.cast(DType::I64)?)?;
            let pairs = found.into_iter().zip(x.to_vec::<f64>()?);
            pairs.map(|(position, x)| position.filter(|_| x.is_finite())).collect()
        } else {
            self.categories.positions(x)?
        };
        let mut hot = vec![0f32; x.len() * width];
        for (index, position) in positions.into_iter().enumerate() {
            match position {
                Some(position) => hot[index * width + position] = 1.0,
                None if self.allows_unknown => {}
                None => {
                    let fault = fault!(Operands, "element {index} is in none of the categories");
                    return Err(fault.at_input(0, "").at_attribute("zeros", "forbids that"));
                }
            }
        }
        Ok(vec![Tensor::new(&job.shape(0)?, hot)?])
    }
}
