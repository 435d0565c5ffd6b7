//! The box that stands for an item, and the words on it.

use onnxsmith_ops::Fact;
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
            let mut operands = subject.graph()[node].inputs.iter().flatten();
            let constant = operands.find(|&&value| panel::is_weight(subject, value));
            let brief = constant.map(|&value| &subject.facts[value]).and_then(|fact| {
                panel::contents(fact).filter(|it| it.len() <= 20).or_else(|| shape(fact))
            });
            [item.label.rsplit('/').next().filter(|it| !it.is_empty()).map(str::to_owned), brief]
        }
        _ => [item.class.clone(), (item.nodes > 0).then(|| text::count(item.nodes, "node"))],
    };
    shortened(&parts.into_iter().flatten().collect::<Vec<_>>().join(" · "), MOST_CHARS + 6)
}

/// As in `batch×3×224×224`.
pub(crate) fn shape(fact: &Fact) -> Option<String> {
    const MOST_SIZE_CHARS: usize = 16;
    if fact.container.is_some() {
        return Some(shortened(&fact.to_string(), MOST_CHARS));
    }
    let size = |dim: &onnxsmith_ops::Dim| match dim.to_string() {
        formula if formula.contains(' ') && formula.len() > MOST_SIZE_CHARS => "(…)".to_owned(),
        formula if formula.contains(' ') => format!("({formula})"),
        word => shortened(&word, MOST_SIZE_CHARS),
    };
    let sizes: Vec<_> = fact.shape.as_ref()?.iter().map(size).collect();
    Some(if sizes.is_empty() { "scalar".to_owned() } else { shortened(&sizes.join("×"), 44) })
}
