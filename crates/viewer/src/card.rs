//! The box that stands for an item, and the words on it.

use onnxsmith_graph::Node;
use onnxsmith_ops::{Dim, Fact};
use onnxsmith_tensor::DType;
use serde::Serialize;

use crate::panel;
use crate::subject::Subject;
use crate::text::{self, shortened};
use crate::tree::{Item, Role, Tree};

const TITLE_SIZE: u32 = 13;
pub(crate) const SMALL_SIZE: u32 = 10;
const MOST_CHARS: usize = 34;

#[derive(Serialize)]
pub(crate) struct Card {
    pub(crate) kind: &'static str,
    pub(crate) title: String,
    pub(crate) subtitle: String,
    pub(crate) width: u32,
    pub(crate) height: u32,
}

pub(crate) fn cards(subject: &Subject, tree: &Tree) -> Vec<Card> {
    tree.items.iter().map(|item| Card::of(subject, item)).collect()
}

impl Card {
    fn of(subject: &Subject, item: &Item) -> Card {
        let (title, subtitle) = (title(subject, item), subtitle(subject, item));
        let (kind, least_width) = match item.role {
            Role::Input(_) => ("input", 72),
            Role::Output(_) => ("output", 72),
            Role::Undefined(_) => ("undefined", 72),
            Role::Node(_) => ("node", 72),
            Role::Module => ("module", 144),
            Role::Subgraph => ("subgraph", 144),
            Role::Run => ("run", 144),
        };
        let words = text::width(&title, TITLE_SIZE).max(text::width(&subtitle, SMALL_SIZE));
        let (padding, height) = match (item.children.is_empty(), subtitle.is_empty()) {
            (true, true) => (20, 28),
            (true, false) => (20, 40),
            (false, _) => (52, 46),
        };
        // Coarse widths let more groups share a layout.
        let width = (words + padding).max(least_width).next_multiple_of(16);
        Card { kind, title, subtitle, width, height }
    }
}

pub(crate) fn title(subject: &Subject, item: &Item) -> String {
    let whole = match item.role {
        Role::Input(value) | Role::Output(value) | Role::Undefined(value) => {
            &subject.graph()[value].name
        }
        Role::Node(node) => &subject.graph()[node].op_type,
        _ => &item.label,
    };
    if whole.is_empty() { "(no name)".to_owned() } else { shortened(whole, MOST_CHARS) }
}

fn subtitle(subject: &Subject, item: &Item) -> String {
    let parts = match item.role {
        Role::Input(value) | Role::Output(value) => {
            let role = if item.role == Role::Input(value) { "input" } else { "output" };
            [Some(role.to_owned()), subject.facts[value].dtype.map(|it| it.name().to_owned())]
        }
        Role::Undefined(_) => [Some("undefined".to_owned()), None],
        Role::Node(node) => {
            let module = item.label.rsplit('/').next().filter(|it| !it.is_empty());
            [module.map(str::to_owned), constants(subject, &subject.graph()[node])]
        }
        _ => [item.class.clone(), (item.nodes > 0).then(|| text::count(item.nodes, "node"))],
    };
    shortened(&parts.into_iter().flatten().collect::<Vec<_>>().join(" · "), MOST_CHARS + 6)
}

/// The values of the constant operands if they are short, and otherwise the shape of the first.
fn constants(subject: &Subject, node: &Node) -> Option<String> {
    const MOST_VALUE_CHARS: usize = 24;
    let weights = node.inputs.iter().flatten().filter(|&&value| subject.is_weight(value));
    let facts: Vec<_> = weights.map(|&value| &subject.facts[value]).collect();
    let first = facts.first()?;
    let values: Option<Vec<_>> = facts.iter().map(|fact| panel::contents(fact)).collect();
    let is_short = |text: &String| text.len() <= MOST_VALUE_CHARS;
    (values.map(|values| values.join(", ")).filter(is_short))
        .or_else(|| Some(panel::contents(first).filter(is_short)? + ", …"))
        .or_else(|| Some(brief_type(first)).filter(|text| !text.is_empty()))
}

/// As in `int64[batch×3]`. Most tensors are float, so that is left out where a shape is plain to see.
pub(crate) fn brief_type(fact: &Fact) -> String {
    const MOST_SIZE_CHARS: usize = 16;
    const MOST_SHAPE_CHARS: usize = 44;
    if fact.container.is_some() {
        return shortened(&fact.to_string(), MOST_CHARS);
    }
    let size = |dim: &Dim| match dim.to_string() {
        formula if formula.contains(' ') && formula.len() > MOST_SIZE_CHARS => "(…)".to_owned(),
        formula if formula.contains(' ') => format!("({formula})"),
        word => shortened(&word, MOST_SIZE_CHARS),
    };
    let sizes: Vec<_> = fact.shape.iter().flatten().map(size).collect();
    let dtype = fact.dtype.map_or("", DType::name);
    let shape = shortened(&sizes.join("×"), MOST_SHAPE_CHARS);
    match (fact.rank(), fact.dtype) {
        (Ok(0), _) | (Err(_), None) => dtype.to_owned(),
        (Ok(2..), Some(DType::F32)) => shape,
        _ => format!("{dtype}[{shape}]"),
    }
}
