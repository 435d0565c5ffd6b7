//! Matches the inputs and outputs of two models.

use std::collections::{HashMap, HashSet};

use onnxsmith_graph::{self as graph, BodyId, DeclaredSize, Graph, ValueId, quote_name};
use onnxsmith_ops::Fact;
use onnxsmith_ops::interpreter::Values;
use onnxsmith_rewrite::prune;
use serde::Serialize;

use crate::Port;
use crate::declaring::bind_names;

/// An input or an output that has another name, type or position, or that only one model has.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct PortChange {
    /// `None` if it is new in B.
    pub a: Option<Port>,
    /// `None` if B has lost it.
    pub b: Option<Port>,
    /// Whether it has another position among those that both have.
    pub moved: bool,
}

struct Entry {
    declared: graph::Port,
    shown: Port,
}

impl Entry {
    fn fact(&self) -> Fact {
        self.declared.annotation.declared.as_ref().map(Fact::of_type).unwrap_or_default()
    }
}

/// The inputs or the outputs of both models.
pub(super) struct Ports {
    role: &'static str,
    a: Vec<Entry>,
    b: Vec<Entry>,
    /// Positions, in A's order.
    pairs: Vec<(usize, usize)>,
}

impl Ports {
    /// By name. If each side then has as many left, those are taken to be renamed, in order.
    fn pair(role: &'static str, sides: [(&Graph, &[graph::Port]); 2]) -> Ports {
        let [a, b]: [Vec<_>; 2] = sides.map(|(graph, ports)| {
            let entry = |port: &graph::Port| Entry {
                declared: port.clone(),
                shown: Port::new(graph, port),
            };
            ports.iter().map(entry).collect()
        });
        let mut by_name: HashMap<_, Vec<_>> = HashMap::new();
        for (index, entry) in b.iter().enumerate().rev() {
            by_name.entry(&entry.shown.name).or_default().push(index);
        }
        let named = |(index, entry): (usize, &Entry)| {
            Some((index, by_name.get_mut(&entry.shown.name)?.pop()?))
        };
        let pairs = a.iter().enumerate().filter_map(named).collect();
        let mut ports = Ports { role, a, b, pairs };
        let (lost, new) = ports.unpaired();
        if lost.len() == new.len() {
            ports.pairs.extend(lost.into_iter().zip(new));
            ports.pairs.sort_unstable();
        }
        ports
    }

    fn unpaired(&self) -> (Vec<usize>, Vec<usize>) {
        let (a, b): (HashSet<_>, HashSet<_>) = self.pairs.iter().copied().unzip();
        let rest = |len, paired: HashSet<_>| (0..len).filter(|it| !paired.contains(it)).collect();
        (rest(self.a.len(), a), rest(self.b.len(), b))
    }

    fn entries(&self) -> impl Iterator<Item = (&Entry, &Entry)> {
        self.pairs.iter().map(|&(a, b)| (&self.a[a], &self.b[b]))
    }

    pub(super) fn changes(&self) -> Vec<PortChange> {
        let mut order: Vec<_> = self.pairs.iter().map(|pair| pair.1).collect();
        order.sort_unstable();
        let shown = |entries: &[Entry], index: usize| Some(entries[index].shown.clone());
        let paired = self.pairs.iter().zip(order).map(|(&(a, b), unmoved)| PortChange {
            a: shown(&self.a, a),
            b: shown(&self.b, b),
            moved: b != unmoved,
        });
        let (lost, new) = self.unpaired();
        let lost =
            lost.into_iter().map(|a| PortChange { a: shown(&self.a, a), b: None, moved: false });
        let new =
            new.into_iter().map(|b| PortChange { a: None, b: shown(&self.b, b), moved: false });
        paired.filter(|it| it.moved || it.a != it.b).chain(lost).chain(new).collect()
    }

    fn misfit(&self) -> Option<String> {
        let (role, (lost, new)) = (self.role, self.unpaired());
        let only = |model: &str, entry: &Entry| {
            format!("only {model} has the {role} {}", quote_name(&entry.shown.name))
        };
        let clash = self.entries().find(|(a, b)| a.fact().contradicts(&b.fact())).map(|(a, b)| {
            format!(
                "the {role} {} is {} in A and {} in B",
                quote_name(&a.shown.name),
                a.fact(),
                b.fact()
            )
        });
        (lost.first().map(|&index| only("A", &self.a[index])))
            .or(new.first().map(|&index| only("B", &self.b[index])))
            .or(clash)
    }
}

pub(super) struct Interface {
    pub(super) inputs: Ports,
    pub(super) outputs: Ports,
}

impl Interface {
    pub(super) fn between(a: &Graph, b: &Graph) -> Interface {
        Interface {
            inputs: Ports::pair("input", [a, b].map(|it| (it, &*it.main().inputs))),
            outputs: Ports::pair("output", [a, b].map(|it| (it, &*it.main().outputs))),
        }
    }

    pub(super) fn input_values(&self) -> Vec<(ValueId, ValueId)> {
        self.inputs.entries().map(|(a, b)| (a.declared.value, b.declared.value)).collect()
    }

    /// Why no caller of one model could use the other, even with other names.
    pub(super) fn misfit(&self) -> Option<String> {
        self.inputs.misfit().or_else(|| self.outputs.misfit())
    }

    /// Leaves both graphs the outputs that they share, in one order, and gives A's inputs the sizes
    /// that only B fixes. Fails if the two cannot be run on the same inputs.
    pub(super) fn align(
        &self,
        a: &mut Graph,
        b: &mut Graph,
        given: Option<&Values>,
    ) -> Result<(), String> {
        let (outputs_of_a, outputs_of_b) = (a.take_outputs(), b.take_outputs());
        for &(in_a, in_b) in &self.outputs.pairs {
            a.add_body_output(BodyId::MAIN, outputs_of_a[in_a].clone());
            b.add_body_output(BodyId::MAIN, outputs_of_b[in_b].clone());
        }
        prune(a);
        prune(b);
        if self.outputs.pairs.is_empty() {
            return Err("the models have no output in common".to_owned());
        }
        let mut fixed = HashMap::new();
        for &(index, in_b) in &self.inputs.pairs {
            let (other, port) = (&self.inputs.b[in_b], &a.main().inputs[index]);
            let fed = given.and_then(|given| given.get(&port.value)).map(Fact::of_datum);
            let fed =
                fed.or(port.annotation.declared.as_ref().map(Fact::of_type)).unwrap_or_default();
            if Fact::new(None, fed.shape.clone()).contradicts(&Fact::new(None, other.fact().shape))
            {
                let name = quote_name(&other.shown.name);
                return Err(format!("B takes {} for its input {name}, not {fed}", other.fact()));
            }
            let declared = port.annotation.tensor_type().cloned();
            let Some((mut own, other)) = declared.zip(other.declared.annotation.tensor_type())
            else {
                continue;
            };
            own.shape = own.shape.or(other.shape.clone());
            for (own, other) in own.shape.iter_mut().flatten().zip(other.shape.iter().flatten()) {
                if let DeclaredSize::Fixed(number @ 0..) = other.size
                    && let DeclaredSize::Named(name) =
                        std::mem::replace(&mut own.size, other.size.clone())
                {
                    fixed.insert(name, number);
                }
            }
            a.input_annotation_mut(BodyId::MAIN, index).declare(own);
        }
        // A placeholder such as `?` is no name that axes share.
        fixed.retain(|name, _| name.starts_with(char::is_alphabetic) && name != "None");
        bind_names(a, &fixed);
        Ok(())
    }
}
