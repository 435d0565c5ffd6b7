//! Gives a model's inputs the shapes that a caller asks for.

use std::collections::HashMap;
use std::str::FromStr;

use onnxsmith_graph::{BodyId, DeclaredSize, Graph, TensorType, quote_name};
use onnxsmith_ops::{Fact, show_shape};
use onnxsmith_repair::annotations;
use onnxsmith_tensor::element_count;

use crate::Error;
use crate::inputs::{listed_inputs, position};

/// A fixed shape for one input.
///
/// It is parsed from `NAME=1x3x224x224`, `NAME:1,3,224,224` or `NAME:[1,3,224,224]`. The name may be
/// left out if the model has one input.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputShape {
    name: Option<String>,
    sizes: Vec<usize>,
}

impl InputShape {
    /// The shape of the named input.
    pub fn new(name: &str, sizes: &[usize]) -> InputShape {
        InputShape { name: Some(name.to_owned()), sizes: sizes.to_vec() }
    }
}

impl FromStr for InputShape {
    type Err = Error;

    fn from_str(text: &str) -> Result<InputShape, Error> {
        // Names from TensorFlow have colons of their own.
        let (name, shape) = text
            .rsplit_once(['=', ':'])
            .map_or((None, text), |(name, shape)| (Some(name.to_owned()), shape));
        let list = shape.trim().trim_start_matches(['[', '(']).trim_end_matches([']', ')']);
        let sizes = list
            .split_terminator(['x', 'X', '×', ','])
            .map(|size| size.trim().parse().ok().filter(|&size| size > 0));
        match sizes
            .collect::<Option<Vec<usize>>>()
            .filter(|sizes| element_count(sizes).is_some() && !shape.trim().is_empty())
        {
            Some(sizes) => Ok(InputShape { name, sizes }),
            None => Err(Error::usage(format!(
                "{text:?} is not a shape of positive numbers, such as NAME=1x3x224x224"
            ))),
        }
    }
}

/// What giving shapes did to a model's inputs, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reshaping {
    #[default]
    None,
    /// Dynamic axes got sizes, so what the model declares still holds.
    Bound,
    /// A fixed size was replaced, or one name got two sizes.
    Overridden,
}

/// Declares the inputs with the given shapes.
pub(crate) fn apply_shapes(graph: &mut Graph, shapes: &[InputShape]) -> Result<Reshaping, Error> {
    let (mut reshaping, mut seen, mut bound) = (Reshaping::None, Vec::new(), HashMap::new());
    for InputShape { name, sizes } in shapes {
        let required: Vec<_> =
            graph.required_inputs().map(|port| &graph[port.value].name).collect();
        let name = match (name, required.as_slice()) {
            (Some(name), _) | (None, &[name]) => name,
            (None, _) => {
                return Err(Error::usage(format!(
                    "the shape {} needs the name of an input; {}",
                    show_shape(sizes),
                    listed_inputs(graph)
                )));
            }
        };
        let (index, name) = (position(graph, name)?, quote_name(name));
        let port = &graph.main().inputs[index];
        let declared =
            port.annotation.tensor_type().filter(|_| graph[port.value].initializer.is_none());
        let declared = declared
            .ok_or_else(|| {
                Error::usage(format!(
                    "{name} is a weight or not a tensor, so it cannot be given a shape"
                ))
            })?
            .clone();
        if declared.shape.as_ref().is_some_and(|shape| shape.len() != sizes.len()) {
            return Err(Error::usage(format!(
                "the input {name} is {}, so the shape {} has the wrong rank",
                Fact::declared(&declared),
                show_shape(sizes)
            )));
        }
        if seen.contains(&index) {
            return Err(Error::usage(format!("the input {name} is given two shapes")));
        }
        seen.push(index);
        let mut axes =
            declared.shape.clone().unwrap_or_else(|| vec![Default::default(); sizes.len()]);
        for (axis, &size) in axes.iter_mut().zip(sizes) {
            let size = size as i64;
            reshaping =
                reshaping.max(match std::mem::replace(&mut axis.size, DeclaredSize::Fixed(size)) {
                    DeclaredSize::Fixed(old) if old == size => Reshaping::None,
                    DeclaredSize::Fixed(0..) => Reshaping::Overridden,
                    DeclaredSize::Named(name)
                        if *bound.entry(name.clone()).or_insert(size) != size =>
                    {
                        Reshaping::Overridden
                    }
                    _ => Reshaping::Bound,
                });
        }
        graph
            .input_annotation_mut(BodyId::MAIN, index)
            .declare(TensorType { shape: Some(axes), ..declared });
    }
    // A name that another input still has stays open everywhere.
    for port in &graph.main().inputs {
        for axis in port
            .annotation
            .tensor_type()
            .into_iter()
            .flat_map(|declared| declared.shape.iter().flatten())
        {
            if let DeclaredSize::Named(name) = &axis.size {
                bound.remove(name);
            }
        }
    }
    if reshaping == Reshaping::Bound {
        annotations::for_each_size(graph, |size| {
            if let DeclaredSize::Named(name) = size
                && let Some(&number) = bound.get(name)
            {
                *size = DeclaredSize::Fixed(number);
            }
        });
    }
    Ok(reshaping)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shapes_parse_as_other_tools_spell_them() {
        for text in ["in:0=1x3", "in:0:1,3", "in:0:[1, 3]", "in:0=(1,3,)"] {
            assert_eq!(
                text.parse::<InputShape>().unwrap(),
                InputShape::new("in:0", &[1, 3]),
                "{text}"
            );
        }
        assert_eq!("x=[]".parse::<InputShape>().unwrap(), InputShape::new("x", &[]));
        assert_eq!("1x3".parse::<InputShape>().unwrap().name, None);
        for text in ["", "x=", "x", "x=1xx3", "x=-1x3", "x=0x3", "x=Nx3", "x=9999999999x9999999999"]
        {
            assert!(text.parse::<InputShape>().is_err(), "{text}");
        }
    }
}
