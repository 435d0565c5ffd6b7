//! The arguments of one call of an ATen operator, as its lowering asks for them.
//!
//! An argument that is not at its default and is never asked for makes the call fail, so a lowering
//! cannot overlook one, nor serve an overload that it was not written for.

use std::cell::{Cell, RefCell};
use std::fmt::Display;

use onnxsmith_tensor::DType;

use super::{Layout, Value, types};
use crate::sheet::{Sheet, Term};

/// These change where or how fast a result is computed, or only its gradient.
const IMMATERIAL: &[&str] = &[
    "allow_tf32",
    "assume_unique",
    "benchmark",
    "compute_mode",
    "cudnn_enable",
    "cudnn_enabled",
    "deterministic",
    "device",
    "generator",
    "implicit",
    "layout",
    "memory_format",
    "non_blocking",
    "pin_memory",
    "scale_grad_by_freq",
    "sparse",
    "sparse_grad",
];

/// A count that decides how many nodes are written.
const MOST_COUNT: i64 = 1 << 16;

#[derive(Clone)]
pub(crate) struct Argument<'g> {
    pub(crate) name: String,
    pub(crate) value: Value<'g>,
    is_accounted_for: Cell<bool>,
}

impl<'g> Argument<'g> {
    pub(crate) fn new(name: &str, value: Value<'g>, is_default: bool) -> Argument<'g> {
        let is_idle = is_default || matches!(value, Value::None) || IMMATERIAL.contains(&name);
        Argument { name: name.to_owned(), value, is_accounted_for: is_idle.into() }
    }
}

/// What a call does besides giving its results.
#[derive(Default)]
pub(crate) struct Effects<'g> {
    /// New contents for arguments, by name.
    pub(crate) writes: Vec<(&'static str, Term<'g>)>,
    pub(crate) is_training: bool,
}

#[derive(Clone)]
pub(crate) struct Call<'g> {
    pub(crate) sheet: &'g Sheet,
    pub(crate) arguments: Vec<Argument<'g>>,
    /// What PyTorch's default float type was.
    pub(crate) float: DType,
    /// That of the first argument, if it is known.
    pub(crate) layout: Option<Layout>,
    /// How many tensors the list that it gives has, if that is known.
    pub(crate) results: Option<usize>,
    pub(crate) effects: std::rc::Rc<RefCell<Effects<'g>>>,
}

/// A position or a name.
pub(crate) trait Key: Copy + Display {
    fn position(self, arguments: &[Argument]) -> Option<usize>;
}

impl Key for usize {
    fn position(self, arguments: &[Argument]) -> Option<usize> {
        (self < arguments.len()).then_some(self)
    }
}

impl Key for &str {
    fn position(self, arguments: &[Argument]) -> Option<usize> {
        arguments.iter().position(|argument| argument.name == self)
    }
}

impl<'g> Call<'g> {
    pub(crate) fn new(sheet: &'g Sheet, arguments: Vec<Argument<'g>>) -> Call<'g> {
        Call {
            sheet,
            arguments,
            float: DType::F32,
            layout: None,
            results: None,
            effects: Default::default(),
        }
    }

    /// None for an argument that this overload lacks.
    pub(crate) fn get(&self, key: impl Key) -> &Value<'g> {
        let Some(position) = key.position(&self.arguments) else { return &Value::None };
        self.arguments[position].is_accounted_for.set(true);
        &self.arguments[position].value
    }

    pub(crate) fn ignore(&self, names: &[&str]) {
        for &name in names {
            self.get(name);
        }
    }

    pub(crate) fn overlooked(&self) -> Option<&str> {
        self.arguments.iter().find(|it| !it.is_accounted_for.get()).map(|it| it.name.as_str())
    }

    pub(crate) fn has(&self, key: impl Key) -> bool {
        key.position(&self.arguments)
            .is_some_and(|at| !matches!(self.arguments[at].value, Value::None))
    }

    pub(crate) fn refuse(&self, cause: impl Into<String>) -> Term<'g> {
        self.sheet.refuse(cause)
    }

    fn misfit(&self, key: impl Key, wanted: &str) -> Term<'g> {
        let name = key
            .position(&self.arguments)
            .map_or(key.to_string(), |at| self.arguments[at].name.clone());
        match self.get(key).is_complex() {
            true => self.refuse(format!("its argument `{name}` is complex")),
            false => self.refuse(format!("its argument `{name}` must be {wanted}")),
        }
    }

    fn expect<T>(&self, key: impl Key, found: Option<T>, wanted: &str, otherwise: T) -> T {
        found.unwrap_or_else(|| {
            self.misfit(key, wanted);
            otherwise
        })
    }

    /// A tensor, or a number as one.
    pub(crate) fn tensor(&self, key: impl Key) -> Term<'g> {
        self.get(key).term(self.sheet).unwrap_or_else(|| self.misfit(key, "a tensor"))
    }

    /// The first argument.
    pub(crate) fn x(&self) -> Term<'g> {
        self.tensor(0)
    }

    pub(crate) fn maybe(&self, key: impl Key) -> Option<Term<'g>> {
        self.has(key).then(|| self.tensor(key))
    }

    /// A tensor or a number, in the type of another term.
    pub(crate) fn like(&self, key: impl Key, other: Term) -> Term<'g> {
        self.tensor(key).cast_like(other)
    }

    pub(crate) fn maybe_like(&self, key: impl Key, other: Term) -> Option<Term<'g>> {
        self.has(key).then(|| self.like(key, other))
    }

    /// Never empty.
    pub(crate) fn tensors(&self, key: impl Key) -> Vec<Term<'g>> {
        let terms: Option<Vec<_>> =
            self.get(key).items().iter().map(|it| it.term(self.sheet)).collect();
        terms
            .filter(|it| !it.is_empty())
            .unwrap_or_else(|| vec![self.misfit(key, "a list of tensors")])
    }

    /// The tensors of a list, in their common type.
    pub(crate) fn promoted_list(&self, key: impl Key) -> Vec<Term<'g>> {
        let dtype = types::common(self.get(key).items(), self.float);
        self.tensors(key).into_iter().map(|term| term.cast(dtype)).collect()
    }

    pub(crate) fn common_type(&self, keys: &[usize]) -> DType {
        types::common(keys.iter().map(|&key| self.get(key)), self.float)
    }

    pub(crate) fn promoted<const N: usize>(&self, keys: [usize; N]) -> [Term<'g>; N] {
        let dtype = self.common_type(&keys);
        keys.map(|key| self.tensor(key).cast(dtype))
    }

    /// Like `common_type`, for an operator that gives floats for integers.
    pub(crate) fn common_float(&self, keys: &[usize]) -> DType {
        Some(self.common_type(keys)).filter(|it| it.is_float()).unwrap_or(self.float)
    }

    pub(crate) fn floats<const N: usize>(&self, keys: [usize; N]) -> [Term<'g>; N] {
        let dtype = self.common_float(&keys);
        keys.map(|key| self.tensor(key).cast(dtype))
    }

    /// The first argument as floats.
    pub(crate) fn real(&self) -> Term<'g> {
        self.floats([0])[0]
    }

    /// The first argument in the type that `dtype` asks for, if it does.
    pub(crate) fn typed(&self) -> Term<'g> {
        self.x().cast(self.dtype_or(self.x().dtype()))
    }

    /// Like `typed`, for sums and products, which are int64 for all integers.
    pub(crate) fn accumulated(&self) -> Term<'g> {
        if self.has("dtype") || self.x().is_float() { self.typed() } else { self.x().long() }
    }

    /// The real and the imaginary part.
    pub(crate) fn parts(&self, key: impl Key) -> (Term<'g>, Term<'g>) {
        match *self.get(key) {
            Value::Complex(real, imaginary) => (real, imaginary),
            _ => (self.tensor(key), self.tensor(key).filled(0.0)),
        }
    }

    pub(crate) fn int(&self, key: impl Key) -> i64 {
        self.expect(key, self.get(key).as_int(), "a fixed integer", 1)
    }

    pub(crate) fn int_or(&self, key: impl Key, otherwise: i64) -> i64 {
        if self.has(key) { self.int(key) } else { otherwise }
    }

    /// An integer that decides how many nodes are written.
    pub(crate) fn count(&self, key: impl Key) -> i64 {
        self.limited(self.int(key))
    }

    pub(crate) fn limited(&self, count: i64) -> i64 {
        if !(0..=MOST_COUNT).contains(&count) {
            self.refuse(format!("it has a count of {count}, and the limit is {MOST_COUNT}"));
        }
        if self.sheet.has_failed() { 1 } else { count }
    }

    pub(crate) fn float(&self, key: impl Key) -> f64 {
        self.expect(key, self.get(key).as_float(), "a fixed number", 1.0)
    }

    pub(crate) fn float_or(&self, key: impl Key, otherwise: f64) -> f64 {
        if self.has(key) { self.float(key) } else { otherwise }
    }

    /// False if it is absent.
    pub(crate) fn flag(&self, key: impl Key) -> bool {
        self.int_or(key, 0) != 0
    }

    /// Empty if it is absent.
    pub(crate) fn text(&self, key: impl Key) -> &str {
        match self.get(key) {
            Value::Text(text) => text,
            Value::None => "",
            _ => self.expect(key, None, "a string", ""),
        }
    }

    pub(crate) fn dtype_or(&self, otherwise: DType) -> DType {
        match *self.get("dtype") {
            Value::DType(dtype) => dtype,
            Value::None => otherwise,
            _ => self.expect("dtype", None, "a type that ONNX has", otherwise),
        }
    }

    /// Empty if it is absent.
    pub(crate) fn ints(&self, key: impl Key) -> Vec<i64> {
        let numbers = self.get(key).items().iter().map(Value::as_int).collect();
        self.expect(key, numbers, "fixed integers", Vec::new())
    }

    /// One integer for each of so many axes. A single one serves for all.
    pub(crate) fn per_axis(&self, key: impl Key, axes: i64, otherwise: i64) -> Vec<i64> {
        let (given, axes) = (self.ints(key), axes.max(0) as usize);
        let is_sane = given.iter().all(|it| it.unsigned_abs() < 1 << 31);
        match given[..] {
            [] => vec![otherwise; axes],
            [only] if is_sane => vec![only; axes],
            _ => {
                let fitting = Some(given).filter(|it| it.len() == axes && is_sane);
                self.expect(key, fitting, &format!("{axes} sizes"), vec![otherwise; axes])
            }
        }
    }

    /// The axes that `dim` names, counted from the front. If it names none, all.
    pub(crate) fn axes(&self, x: Term) -> Vec<i64> {
        Some(x.axes(&self.ints("dim"))).filter(|axes| !axes.is_empty()).unwrap_or(x.all_axes())
    }

    /// An integer that may be known only at run time, as a list of one.
    pub(crate) fn size(&self, key: impl Key) -> Term<'g> {
        self.tensor(key).long().flat()
    }

    pub(crate) fn size_or(&self, key: impl Key, otherwise: Term<'g>) -> Term<'g> {
        if self.has(key) { self.size(key) } else { otherwise }
    }

    pub(crate) fn sizes(&self, key: impl Key) -> Vec<Term<'g>> {
        let size =
            |item: &Value<'g>| item.term(self.sheet).unwrap_or_else(|| self.misfit(key, "sizes"));
        self.get(key).items().iter().map(|item| size(item).long().flat()).collect()
    }

    pub(crate) fn shape(&self, key: impl Key) -> Term<'g> {
        self.sheet.list(self.sizes(key))
    }

    pub(crate) fn write(&self, name: &'static str, contents: Term<'g>) {
        self.effects.borrow_mut().writes.push((name, contents));
    }

    pub(crate) fn mark_training(&self) {
        self.effects.borrow_mut().is_training = true;
    }

    /// The same call with each argument's value changed.
    pub(crate) fn map(&self, change: impl Fn(&Value<'g>) -> Value<'g>) -> Call<'g> {
        let mut call = self.clone();
        call.arguments.iter_mut().for_each(|argument| argument.value = change(&argument.value));
        call
    }

    /// Counts as asked for whatever a copy of this call was asked for.
    pub(crate) fn account_as(&self, copy: &Call) {
        for (own, other) in self.arguments.iter().zip(&copy.arguments) {
            own.is_accounted_for.set(other.is_accounted_for.get());
        }
    }
}
