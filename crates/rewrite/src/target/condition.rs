//! The tests on a node from which a profile's limits are made. `docs/profiles.md` describes each.

use onnxsmith_ops::{Contents, Dim, Fact, Interval, Place, Written};
use serde::Deserialize;

use super::comparison::{Comparison, Setting};
use super::names::TypeName;

/// One subject, and tests that must all hold for it. A test holds only where the Facts prove it.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub(super) struct Condition {
    // The subject. Without one, any input may meet the tests.
    input: Option<usize>,
    output: Option<usize>,
    attribute: Option<String>,

    // Tests on any subject.
    given: Option<bool>,
    length: Option<Comparison>,
    uneven: Option<bool>,
    #[serde(rename = "in")]
    one_of: Option<Vec<Setting>>,
    not_in: Option<Vec<Setting>>,
    above: Option<f64>,
    below: Option<f64>,
    contains: Option<String>,
    // These change what the last five see.
    default: Option<Setting>,
    at: Option<Vec<i64>>,
    as_axes: bool,

    // Tests on an input or an output.
    type_in: Option<Vec<TypeName>>,
    type_not_in: Option<Vec<TypeName>>,
    constant: Option<bool>,
    infinite: Option<bool>,
    within: Option<(f64, f64)>,
    from_data: Option<bool>,
    fixed_shape: Option<bool>,
    rank: Option<Comparison>,
    size: Option<Comparison>,
    axes: Option<Vec<i64>>,
    same_shape_as: Option<usize>,
    same_rank_as: Option<usize>,
    same_type_as: Option<usize>,

    // Tests on the node.
    inputs: Option<Comparison>,
    outputs: Option<Comparison>,
    opset: Option<Comparison>,
    any: Option<Vec<Condition>>,
    not: Option<Box<Condition>>,
}

/// A test that a condition does not ask for holds.
fn asked<T>(wanted: &Option<T>, test: impl FnOnce(&T) -> bool) -> bool {
    wanted.as_ref().is_none_or(test)
}

/// The entry of a list at an index, which counts from the end if it is negative.
fn entry<T>(list: &[T], index: i64) -> Option<&T> {
    list.get(usize::try_from(if index < 0 { index + list.len() as i64 } else { index }).ok()?)
}

impl Condition {
    /// The part of the node that meets the condition.
    pub(super) fn holds_at(&self, written: &Written) -> Option<Place> {
        let node = written.node;
        let count = |list: &[Option<_>]| list.iter().flatten().count();
        let opset = node.opset.and_then(|opset| usize::try_from(opset).ok());
        let node_fits = asked(&self.inputs, |it| it.holds_for_count(count(&node.inputs)))
            && asked(&self.outputs, |it| it.holds_for_count(count(&node.outputs)))
            && asked(&self.opset, |it| opset.is_some_and(|opset| it.holds_for_count(opset)))
            && asked(&self.not, |it| it.holds_at(written).is_none());
        if !node_fits {
            return None;
        }
        let place = match &self.any {
            Some(any) => any.iter().find_map(|it| it.holds_at(written))?,
            None => Place::Operator,
        };
        if self.tests_subject() { self.subject_at(written) } else { Some(place) }
    }

    fn subject_at(&self, written: &Written) -> Option<Place> {
        if let Some(name) = &self.attribute {
            let value = written.node.attribute(name);
            let values = || match value {
                Some(value) => Setting::all_of(value),
                None => Some(vec![self.default.clone()?]),
            };
            let holds = asked(&self.given, |&given| given == value.is_some())
                && asked(&self.length, |it| values().is_some_and(|v| it.holds_for_count(v.len())))
                && self.values_fit(written, values);
            let place = value.map_or(Place::Operator, |_| Place::Attribute(name.clone()));
            return holds.then_some(place);
        }
        if let Some(index) = self.output {
            let fact = written.node.output(index).and(written.outputs.get(index));
            return self.operand_fits(written, fact).then_some(Place::Operator);
        }
        let fits = |&index: &usize| self.operand_fits(written, written.inputs.get(index).copied());
        let found = match self.input {
            Some(index) => Some(index).filter(fits),
            None => (0..written.inputs.0.len()).find(fits),
        };
        found.map(Place::Input)
    }

    fn operand_fits(&self, written: &Written, fact: Option<&Fact>) -> bool {
        let Some(fact) = fact else {
            let default = || Some(vec![self.default.clone()?]);
            return asked(&self.given, |given| !given)
                && !self.tests_tensor()
                && self.length.is_none()
                && self.values_fit(written, default);
        };
        let is_listed = |types: &[TypeName]| fact.dtype.map(|it| types.iter().any(|t| t.0 == it));
        let range = || fact.tensor().map_or_else(|| fact.range(), Interval::of);
        let is_infinite = |range: Interval| range.min.is_infinite() || range.max.is_infinite();
        let counts = |test: &Comparison, count: Option<usize>| {
            count.is_some_and(|count| test.holds_for_count(count))
        };
        let same = |index: usize, test: fn(&Fact, &Fact) -> bool| {
            written.inputs.get(index).is_some_and(|other| test(fact, other))
        };
        asked(&self.given, |&given| given)
            && asked(&self.type_in, |types| is_listed(types) == Some(true))
            && asked(&self.type_not_in, |types| is_listed(types) == Some(false))
            && asked(&self.constant, |&constant| constant == fact.tensor().is_some())
            && asked(&self.from_data, |&from_data| from_data != follows_from_sizes(fact))
            && asked(&self.fixed_shape, |&fixed| fixed == fact.fixed_shape().is_some())
            && asked(&self.rank, |test| counts(test, fact.rank().ok()))
            && asked(&self.length, |test| counts(test, fact.fixed_len()))
            && asked(&self.size, |test| self.sizes(fact).any(|size| counts(test, size)))
            && asked(&self.same_type_as, |&index| {
                same(index, |a, b| a.dtype.is_some() && a.dtype == b.dtype)
            })
            && asked(&self.same_rank_as, |&index| {
                same(index, |a, b| a.shape.is_some() && a.rank().ok() == b.rank().ok())
            })
            && asked(&self.same_shape_as, |&index| {
                written.inputs.get(index).is_some_and(|other| self.has_same_sizes(fact, other))
            })
            && asked(&self.infinite, |&infinite| range().map(is_infinite) == Some(infinite))
            && asked(&self.within, |&(min, max)| {
                range().is_some_and(|range| min <= range.min && range.max <= max)
            })
            && self.values_fit(written, || known_elements(fact))
    }

    /// On `axes`, or without them on all.
    fn has_same_sizes(&self, a: &Fact, b: &Fact) -> bool {
        let (Ok(a), Ok(b)) = (a.dims(), b.dims()) else { return false };
        let agree = |axes: &Vec<i64>| axes.iter().all(|&axis| entry(a, axis) == entry(b, axis));
        self.axes.as_ref().map_or(a == b, agree)
    }

    /// The product of the sizes of `axes`, or without them each size.
    fn sizes(&self, fact: &Fact) -> impl Iterator<Item = Option<usize>> {
        let dims = fact.dims().unwrap_or_default();
        let sizes = match &self.axes {
            Some(axes) => {
                let chosen: Option<Vec<_>> = axes.iter().map(|&axis| entry(dims, axis)).collect();
                vec![chosen.and_then(|chosen| Dim::product(chosen).size())]
            }
            None => dims.iter().map(Dim::size).collect(),
        };
        sizes.into_iter()
    }

    fn comparison(&self) -> Comparison {
        Comparison {
            one_of: self.one_of.clone(),
            not_in: self.not_in.clone(),
            above: self.above,
            below: self.below,
            contains: self.contains.clone(),
        }
    }

    fn values_fit(&self, written: &Written, values: impl FnOnce() -> Option<Vec<Setting>>) -> bool {
        let comparison = self.comparison();
        if comparison.is_empty() && self.uneven.is_none() {
            return true;
        }
        let Some(values) = values() else { return false };
        let rank = written.inputs.get(0).and_then(|fact| fact.rank().ok()).filter(|_| self.as_axes);
        let meets = |value: &Setting| comparison.holds_for(value, rank);
        let (first, second) = values.split_at(values.len() / 2);
        asked(&self.uneven, |&uneven| uneven == (first != second))
            && match &self.at {
                _ if comparison.is_empty() => true,
                Some(at) => at.iter().filter_map(|&index| entry(&values, index)).any(meets),
                None => values.iter().any(meets),
            }
    }

    fn tests_tensor(&self) -> bool {
        [&self.type_in, &self.type_not_in].iter().any(|it| it.is_some())
            || [self.constant, self.from_data, self.infinite, self.fixed_shape]
                .iter()
                .any(Option::is_some)
            || [&self.rank, &self.size].iter().any(|it| it.is_some())
            || [self.same_shape_as, self.same_rank_as, self.same_type_as]
                .iter()
                .any(Option::is_some)
            || self.within.is_some()
    }

    fn tests_subject(&self) -> bool {
        self.tests_tensor()
            || !self.comparison().is_empty()
            || self.given.or(self.uneven).is_some()
            || self.length.is_some()
    }

    /// Finds parts that do not go together, and attributes of which `is_known` knows nothing.
    pub(super) fn validate(&self, is_known: &dyn Fn(&str) -> bool) -> Result<(), String> {
        let subjects = [self.input.is_some(), self.output.is_some(), self.attribute.is_some()];
        let subjects = subjects.into_iter().filter(|&given| given).count();
        let counts = [&self.inputs, &self.outputs, &self.opset];
        let tests_node =
            counts.iter().any(|it| it.is_some()) || self.any.is_some() || self.not.is_some();
        let mut comparisons = counts.into_iter().chain([&self.length, &self.rank, &self.size]);
        let modifies = self.default.is_some() || self.at.is_some() || self.as_axes;
        let mistakes = [
            (subjects > 1, "a condition has one of `input`, `output` and `attribute`"),
            (
                !self.tests_subject() && (subjects > 0 || !tests_node),
                "this condition tests nothing",
            ),
            (self.given.is_some() && subjects == 0, "`given` needs a subject, such as `input`"),
            (
                self.axes.is_some() && self.size.is_none() && self.same_shape_as.is_none(),
                "`axes` goes with `size` or `same_shape_as`",
            ),
            (
                self.attribute.is_some() && self.tests_tensor(),
                "this condition has a test that is for inputs and outputs, not for attributes",
            ),
            (
                modifies && self.comparison().is_empty(),
                "`default`, `at` and `as_axes` go with `in`, `not_in`, `above` or `below`",
            ),
            (
                comparisons.any(|it| it.as_ref().is_some_and(Comparison::is_empty)),
                "a comparison needs `in`, `not_in`, `above` or `below`",
            ),
        ];
        if let Some((_, mistake)) = mistakes.into_iter().find(|(is_made, _)| *is_made) {
            return Err(mistake.to_owned());
        }
        if let Some(name) = self.attribute.as_ref().filter(|name| !is_known(name)) {
            return Err(format!("no operator of this limit has an attribute `{name}`"));
        }
        let mut inner = self.any.iter().flatten().chain(self.not.as_deref());
        inner.try_for_each(|condition| condition.validate(is_known))
    }
}

fn follows_from_sizes(fact: &Fact) -> bool {
    match &fact.contents {
        Contents::Constant(_) => true,
        Contents::Sizes(sizes) => sizes.iter().all(Dim::is_from_sizes),
        Contents::Unknown => false,
    }
}

fn known_elements(fact: &Fact) -> Option<Vec<Setting>> {
    Some(fact.tensor()?.to_vec().ok()?.into_iter().map(Setting::Number).collect())
}
