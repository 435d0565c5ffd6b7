//! One node of a symbol file, as its lowering asks for it.

use std::cell::RefCell;
use std::collections::BTreeMap;

use crate::sheet::{Sheet, Term};

/// These change only how fast it runs, or how it learns.
const IMMATERIAL: &[&str] = &[
    "ctx_group",
    "cudnn_off",
    "cudnn_tune",
    "lr_mult",
    "mirror_stage",
    "momentum",
    "sparse_grad",
    "wd_mult",
    "workspace",
];

/// MXNet writes every attribute as text. One that is never asked for makes the node fail.
pub(super) struct Layer<'g, 'a> {
    pub(super) sheet: &'g Sheet,
    pub(super) inputs: Vec<Term<'g>>,
    attributes: &'a BTreeMap<String, String>,
    asked: RefCell<Vec<&'static str>>,
}

impl<'g, 'a> Layer<'g, 'a> {
    pub(super) fn new(
        sheet: &'g Sheet,
        inputs: Vec<Term<'g>>,
        attributes: &'a BTreeMap<String, String>,
    ) -> Self {
        Layer { sheet, inputs, attributes, asked: RefCell::default() }
    }

    pub(super) fn input(&self, at: usize) -> Term<'g> {
        self.inputs.get(at).copied().unwrap_or_else(|| self.sheet.refuse("it has too few inputs"))
    }

    pub(super) fn x(&self) -> Term<'g> {
        self.input(0)
    }

    pub(super) fn ignore(&self, names: &[&'static str]) {
        self.asked.borrow_mut().extend(names);
    }

    pub(super) fn overlooked(&self) -> Option<&str> {
        let is_idle = |name: &str| {
            name.starts_with("__")
                || IMMATERIAL.contains(&name)
                || self.asked.borrow().contains(&name)
        };
        self.attributes
            .iter()
            .find(|(name, value)| !is_idle(name) && *value != "None")
            .map(|it| &**it.0)
    }

    fn get(&self, name: &'static str) -> Option<&'a str> {
        self.ignore(&[name]);
        self.attributes.get(name).map(|value| value.trim()).filter(|&value| value != "None")
    }

    pub(super) fn has(&self, name: &'static str) -> bool {
        self.get(name).is_some()
    }

    pub(super) fn text(&self, name: &'static str, default: &'a str) -> &'a str {
        self.get(name).unwrap_or(default)
    }

    /// Fails for the value that an attribute has.
    pub(super) fn refuse(&self, name: &'static str) -> Term<'g> {
        self.sheet.refuse(format!("{name} = {} is not supported", self.text(name, "None")))
    }

    fn parsed<T: Default>(&self, name: &'static str, value: Option<T>) -> T {
        value.unwrap_or_else(|| {
            self.refuse(name);
            T::default()
        })
    }

    pub(super) fn flag(&self, name: &'static str, default: bool) -> bool {
        match self.get(name).map(str::to_lowercase).as_deref() {
            None => default,
            Some("1" | "true") => true,
            Some(other) => self.parsed(name, ["0", "false"].contains(&other).then_some(false)),
        }
    }

    pub(super) fn float(&self, name: &'static str, default: f64) -> f64 {
        self.get(name).map_or(default, |text| self.parsed(name, text.parse().ok()))
    }

    pub(super) fn int(&self, name: &'static str, default: i64) -> i64 {
        self.ints(name).first().copied().unwrap_or(default)
    }

    /// A tuple that may hold None. Python 2 wrote an L after its numbers.
    pub(super) fn bounds(&self, name: &'static str) -> Vec<Option<i64>> {
        let items =
            self.text(name, "").trim_matches(['(', ')', '[', ']']).split(',').map(str::trim);
        let number = |text: &str| {
            i64::from(self.parsed(name, text.trim_end_matches('L').parse::<i32>().ok()))
        };
        items.filter(|it| !it.is_empty()).map(|it| (it != "None").then(|| number(it))).collect()
    }

    pub(super) fn ints(&self, name: &'static str) -> Vec<i64> {
        self.parsed(name, self.bounds(name).into_iter().collect())
    }

    /// One number for each axis after the batch and the channels.
    pub(super) fn spatial(&self, name: &'static str, default: i64) -> Vec<i64> {
        let (given, axes) = (self.ints(name), (self.x().rank() - 2).max(0) as usize);
        if !given.is_empty() && given.len() != axes {
            self.refuse(name);
        }
        if given.len() == axes { given } else { vec![default; axes] }
    }
}
