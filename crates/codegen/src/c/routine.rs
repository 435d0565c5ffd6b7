//! The body of one C function, and the tensors that it is called with.
//!
//! `@` stands for the model's prefix in capitals. Only the shapes and strides of its tensors go into
//! the text, so the same work on other tensors is the same function.

use std::collections::HashSet;

use super::scalar::{element, type_of, words};
use super::view::{Source, View};

/// Adds a line to a routine.
macro_rules! code {
    ($routine:expr, $($text:tt)*) => {{
        let line = format!($($text)*);
        $routine.line(&line)
    }};
}
pub(super) use code;

#[derive(Default)]
pub(super) struct Routine {
    parameters: Vec<Parameter>,
    body: String,
    depth: usize,
    can_fail: bool,
}

pub(super) struct Parameter {
    pub(super) name: String,
    pub(super) view: View,
    pub(super) is_written: bool,
}

/// A parameter, as the body addresses it. Indices are C expressions.
pub(super) struct Array {
    pub(super) name: String,
    pub(super) strides: Vec<isize>,
    /// The value of a constant that has only one.
    literal: Option<String>,
}

/// The sum of the indices, each times its stride.
pub(super) fn offset(indices: &[impl AsRef<str>], strides: &[isize]) -> String {
    let term = |(index, &stride): (&str, &isize)| match stride {
        _ if index == "0" || stride == 0 => None,
        1 => Some(index.to_owned()),
        _ if index.contains(' ') => Some(format!("({index}) * {stride}")),
        _ => Some(format!("{index} * {stride}")),
    };
    let terms: Vec<_> = indices.iter().map(AsRef::as_ref).zip(strides).filter_map(term).collect();
    if terms.is_empty() { "0".to_owned() } else { terms.join(" + ") }
}

/// An index plus a number.
pub(super) fn shifted(index: &str, by: i64) -> String {
    match by {
        0 => index.to_owned(),
        _ if index == "0" => by.to_string(),
        ..0 => format!("{index} - {}", by.unsigned_abs()),
        _ => format!("{index} + {by}"),
    }
}

/// The indices, with another one for an axis.
pub(super) fn replaced(indices: &[String], axis: usize, index: &str) -> Vec<String> {
    [&indices[..axis], &[index.to_owned()], &indices[axis + 1..]].concat()
}

impl Array {
    pub(super) fn at(&self, indices: &[impl AsRef<str>]) -> String {
        let stored = || format!("{}[{}]", self.name, offset(indices, &self.strides));
        self.literal.clone().unwrap_or_else(stored)
    }

    /// Missing indices are 0.
    pub(super) fn pointer(&self, indices: &[impl AsRef<str>]) -> String {
        match &*offset(indices, &self.strides) {
            "0" => self.name.clone(),
            offset => format!("&{}[{offset}]", self.name),
        }
    }
}

impl Routine {
    pub(super) fn read(&mut self, name: &str, view: &View) -> Array {
        let is_uniform = view.axes().iter().all(|&(size, stride)| size == 1 || stride == 0);
        let literal = match &view.source {
            Source::Constant(tensor) if is_uniform && view.len() > 0 => {
                Some(element(tensor, view.offset as usize))
            }
            _ => None,
        };
        Array { literal, ..self.declare(name, view, false) }
    }

    /// No other parameter may overlap it.
    pub(super) fn write(&mut self, name: &str, view: &View) -> Array {
        self.declare(name, view, true)
    }

    /// The parameter's name, or `NULL` for none.
    pub(super) fn optional(&mut self, name: &str, view: Option<&View>) -> String {
        view.map_or("NULL".to_owned(), |view| self.read(name, view).name)
    }

    fn declare(&mut self, name: &str, view: &View, is_written: bool) -> Array {
        self.parameters.push(Parameter { name: name.to_owned(), view: view.clone(), is_written });
        Array { name: name.to_owned(), strides: view.strides.clone(), literal: None }
    }

    pub(super) fn line(&mut self, text: &str) {
        self.body.extend(std::iter::repeat_n("    ", self.depth + 1).chain([text, "\n"]));
    }

    pub(super) fn block(&mut self, head: &str, body: impl FnOnce(&mut Routine)) {
        self.open(head);
        body(self);
        self.close();
    }

    fn open(&mut self, head: &str) {
        self.line(format!("{head} {{").trim_start());
        self.depth += 1;
    }

    fn close(&mut self) {
        self.depth -= 1;
        self.line("}");
    }

    /// Runs the body where all conditions hold.
    pub(super) fn when(&mut self, conditions: &[String], body: impl FnOnce(&mut Routine)) {
        match conditions {
            [] => body(self),
            _ => self.block(&format!("if ({})", conditions.join(" && ")), body),
        }
    }

    pub(super) fn fail_if(&mut self, condition: &str, status: &str) {
        self.can_fail = true;
        code!(self, "if ({condition}) return @_{status};");
    }

    /// A loop for each axis that is longer than 1, the first outermost.
    pub(super) fn each(
        &mut self,
        stem: &str,
        sizes: &[usize],
        body: impl FnOnce(&mut Routine, &[String]),
    ) {
        self.each_in(stem, sizes, &super::view::row_major(sizes.len()), body);
    }

    /// Walks a view as it lies in memory.
    pub(super) fn each_of(&mut self, view: &View, body: impl FnOnce(&mut Routine, &[String])) {
        self.each_in("i", &view.shape, &view.order(), body);
    }

    /// Loops over the listed axes. The index of any other is 0.
    pub(super) fn each_in(
        &mut self,
        stem: &str,
        sizes: &[usize],
        order: &[usize],
        body: impl FnOnce(&mut Routine, &[String]),
    ) {
        let (depth, mut indices) = (self.depth, vec!["0".to_owned(); sizes.len()]);
        for &axis in order.iter().filter(|&&axis| sizes[axis] != 1) {
            let i = if sizes.len() == 1 { stem.to_owned() } else { format!("{stem}{axis}") };
            self.open(&format!("for (ptrdiff_t {i} = 0; {i} < {}; {i}++)", sizes[axis]));
            indices[axis] = i;
        }
        body(self, &indices);
        (depth..self.depth).for_each(|_| self.close());
    }

    /// The parameters that the body uses, whether it returns a status, and the text after its name.
    pub(super) fn finish(mut self) -> (Vec<Parameter>, bool, String) {
        let used: HashSet<&str> = words(&self.body).collect();
        self.parameters.retain(|parameter| used.contains(&*parameter.name));
        let declare = |Parameter { name, view, is_written }: &Parameter| {
            let access = if *is_written { "" } else { "const " };
            format!("{access}{} *restrict {name}", type_of(view.dtype))
        };
        let list = super::scalar::list(self.parameters.iter().map(declare));
        let list = if list.is_empty() { "void" } else { &list };
        let ending = if self.can_fail { "    return @_OK;\n" } else { "" };
        let text = format!("({list}) {{\n{}{ending}}}\n", self.body);
        (self.parameters, self.can_fail, text)
    }
}
