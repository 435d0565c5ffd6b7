//! Gives a model's inputs the shapes that a caller asks for.

use std::collections::HashMap;
use std::str::FromStr;

use onnxsmith_graph::{BodyId, DeclaredSize, Graph, TensorType, ValueId, quote_name};
use onnxsmith_ops::{Fact, show_shape};
use onnxsmith_tensor::element_count;

use crate::Error;
use crate::declaring::bind_names;
use crate::inputs::{listed_inputs, position};

/// A shape for one input.
///
/// It is parsed from `NAME=1x3x224x224`, `NAME:1,3,224,224` or `NAME:[1,3,224,224]`. The name may be
/// left out if the model has one input. A dynamic axis is a word, `-1` or `?`; a word with an `x`
/// in it needs the form with commas.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InputShape {
    pub(crate) name: Option<String>,
    pub(crate) sizes: Vec<DeclaredSize>,
}

impl InputShape {
    /// A fixed shape for the named input.
    pub fn new(name: &str, sizes: &[usize]) -> InputShape {
        let fixed = |&size: &usize| DeclaredSize::Fixed(size.try_into().unwrap_or(i64::MAX));
        InputShape { name: Some(name.to_owned()), sizes: sizes.iter().map(fixed).collect() }
    }

    /// The position and the declared type of the input that it is for, if that can take it.
    fn input_in(&self, graph: &Graph) -> Result<(usize, TensorType), Error> {
        let shown = show_sizes(&self.sizes);
        let required: Vec<_> = graph.required_inputs().map(|it| &graph[it.value].name).collect();
        let ((Some(name), _) | (None, &[name])) = (&self.name, required.as_slice()) else {
            let inputs = listed_inputs(graph);
            let message = format!("the shape {shown} needs the name of an input; {inputs}");
            return Err(Error::usage(message));
        };
        let (index, name) = (position(graph, name)?, quote_name(name));
        let port = &graph.main().inputs[index];
        let is_weight = graph[port.value].initializer.is_some();
        let Some(declared) = port.annotation.tensor_type().filter(|_| !is_weight) else {
            return Err(Error::usage(format!(
                "{name} is a weight or not a tensor, so it cannot be given a shape"
            )));
        };
        if declared.shape.as_ref().is_some_and(|shape| shape.len() != self.sizes.len()) {
            let has_words = self.sizes.iter().any(|size| matches!(size, DeclaredSize::Named(_)));
            let hint =
                has_words.then_some("; if a name has an x in it, put commas between the sizes");
            return Err(Error::usage(format!(
                "the input {name} is {}, so the shape {shown} has the wrong rank{}",
                Fact::declared(declared),
                hint.unwrap_or_default()
            )));
        }
        Ok((index, declared.clone()))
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
        let separators: &[char] = match () {
            () if list.contains(',') => &[','],
            () if list.chars().all(|c| !c.is_alphabetic() || "xX".contains(c)) => &['x', 'X', '×'],
            () => &['x', '×'],
        };
        let sizes: Option<Vec<_>> = list.split_terminator(separators).map(parse_size).collect();
        let is_shape = |sizes: &Vec<DeclaredSize>| {
            let numbers = sizes.iter().filter_map(|size| match size {
                DeclaredSize::Fixed(number) => Some(*number as usize),
                _ => None,
            });
            let numbers: Vec<_> = numbers.collect();
            // Words alone are more likely an input's name without its shape.
            let is_plain =
                name.is_some() || !numbers.is_empty() || sizes.is_empty() || list.contains(',');
            element_count(&numbers).is_some() && !shape.trim().is_empty() && is_plain
        };
        match sizes.filter(is_shape) {
            Some(sizes) => Ok(InputShape { name, sizes }),
            None => Err(Error::usage(format!(
                "{text:?} is not a shape of positive numbers and names, such as NAME=1x3x224x224 or NAME=batch,3,224,224"
            ))),
        }
    }
}

fn parse_size(text: &str) -> Option<DeclaredSize> {
    let text = text.trim();
    let is_word = text.starts_with(|c: char| c.is_alphabetic() || c == '_')
        && text.chars().all(|c| c.is_alphanumeric() || c == '_');
    match text {
        "-1" | "?" | "None" => Some(DeclaredSize::Unknown),
        _ if is_word => Some(DeclaredSize::Named(text.to_owned())),
        _ => text.parse().ok().filter(|&size| size > 0).map(DeclaredSize::Fixed),
    }
}

fn show_sizes(sizes: &[DeclaredSize]) -> String {
    let show = |size: &DeclaredSize| match size {
        DeclaredSize::Fixed(number) => number.to_string(),
        DeclaredSize::Named(name) => name.clone(),
        DeclaredSize::Unknown => "?".to_owned(),
    };
    show_shape(&sizes.iter().map(show).collect::<Vec<_>>())
}

/// Declares one axis of an input whose rank is declared.
pub(crate) fn declare_size(graph: &mut Graph, input: ValueId, axis: usize, size: DeclaredSize) {
    let index = graph.main().inputs.iter().position(|port| port.value == input);
    let Some(annotation) = index.map(|index| graph.input_annotation_mut(BodyId::MAIN, index))
    else {
        return;
    };
    if let Some(mut declared) = annotation.tensor_type().cloned() {
        declared.shape.iter_mut().for_each(|shape| shape[axis].size = size.clone());
        annotation.declare(declared);
    }
}

/// What giving shapes did to a model's inputs, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reshaping {
    #[default]
    None,
    /// Dynamic axes got sizes, so what the model declares still holds.
    Bound,
    /// A fixed size or a name was replaced, or one name got two sizes.
    Overridden,
}

/// Declares the inputs with the given shapes.
pub(crate) fn apply_shapes(graph: &mut Graph, shapes: &[InputShape]) -> Result<Reshaping, Error> {
    let (mut reshaping, mut seen, mut bound) = (Reshaping::None, Vec::new(), HashMap::new());
    for shape in shapes {
        let ((index, declared), sizes) = (shape.input_in(graph)?, &shape.sizes);
        if seen.contains(&index) {
            let name = quote_name(&graph[graph.main().inputs[index].value].name);
            return Err(Error::usage(format!("the input {name} is given two shapes")));
        }
        seen.push(index);
        let mut axes =
            declared.shape.clone().unwrap_or_else(|| vec![Default::default(); sizes.len()]);
        for (axis, size) in axes.iter_mut().zip(sizes) {
            reshaping =
                reshaping.max(match (std::mem::replace(&mut axis.size, size.clone()), size) {
                    (old, new) if old == *new && declared.shape.is_some() => Reshaping::None,
                    (DeclaredSize::Fixed(0..), _) => Reshaping::Overridden,
                    (DeclaredSize::Named(name), &DeclaredSize::Fixed(size)) => {
                        match *bound.entry(name).or_insert(size) == size {
                            true => Reshaping::Bound,
                            false => Reshaping::Overridden,
                        }
                    }
                    (DeclaredSize::Named(_), _) => Reshaping::Overridden,
                    _ => Reshaping::Bound,
                });
        }
        graph
            .input_annotation_mut(BodyId::MAIN, index)
            .declare(TensorType { shape: Some(axes), ..declared });
    }
    // A name that another input still has stays open everywhere.
    let declared = graph.main().inputs.iter().filter_map(|port| port.annotation.tensor_type());
    for axis in declared.flat_map(|it| it.shape.iter().flatten()) {
        if let DeclaredSize::Named(name) = &axis.size {
            bound.remove(name);
        }
    }
    if reshaping == Reshaping::Bound {
        bind_names(graph, &bound);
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
        for text in [
            "",
            "x=",
            "x",
            "x=1xx3",
            "image",
            "x=-2x3",
            "x=0x3",
            "x=3a,3",
            "x=9999999999x9999999999",
        ] {
            assert!(text.parse::<InputShape>().is_err(), "{text}");
        }
    }

    #[test]
    fn dynamic_axes_are_words() {
        for (text, shown) in [
            ("x=batchx3x-1", "[batch,3,?]"),
            ("x=max_len,3", "[max_len,3]"),
            ("x:[MAX]", "[MAX]"),
            ("x=2X3", "[2,3]"),
        ] {
            assert_eq!(show_sizes(&text.parse::<InputShape>().unwrap().sizes), shown);
        }
    }
}
