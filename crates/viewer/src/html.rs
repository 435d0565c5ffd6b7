//! The page: its data, and the files that show it. `page/data.js` describes the same types.

use onnxsmith_graph::ValueId;
use serde::Serialize;

use crate::card::{self, Card};
use crate::colouring::Colouring;
use crate::findings::Finding;
use crate::layout::{self, Layout};
use crate::links::{self, Link};
use crate::panel::{Details, TensorDetails};
use crate::subject::Subject;
use crate::tree::{Item, Role, Tree};

const MOST_ITEMS_AT_FIRST: usize = 32;

pub(crate) const GRAPH_STYLE: &str =
    concat!(include_str!("page/tones.css"), include_str!("page/graph.css"));
const SCRIPT: &str = concat!(
    include_str!("page/data.js"),
    include_str!("page/dom.js"),
    include_str!("page/arrange.js"),
    include_str!("page/draw.js"),
    include_str!("page/camera.js"),
    include_str!("page/stage.js"),
    include_str!("page/details.js"),
    include_str!("page/findings.js"),
    include_str!("page/search.js"),
    include_str!("page/keys.js"),
    include_str!("page/main.js"),
);

#[derive(Serialize)]
pub(crate) struct Page {
    pub(crate) title: String,
    /// Whether the result was shown to agree, and the lines of the verdict.
    pub(crate) verification: Option<(bool, Vec<String>)>,
    pub(crate) findings: Vec<Finding>,
    pub(crate) sides: Vec<Side>,
}

#[derive(Serialize)]
pub(crate) struct Side {
    heading: String,
    items: Vec<Entry>,
    tensors: Vec<TensorDetails>,
    layouts: Vec<Layout>,
    colourings: Vec<Colouring>,
    unfolded: Vec<usize>,
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    card: Card,
    #[serde(flatten)]
    details: Details,
    #[serde(skip_serializing_if = "Option::is_none")]
    alert: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    group: Option<Group>,
}

#[derive(Serialize)]
struct Group {
    children: Vec<usize>,
    entries: usize,
    links: Vec<Link>,
    layout: usize,
}

impl Side {
    pub(crate) fn new(
        heading: String,
        subject: &Subject,
        tree: &Tree,
        colourings: Vec<Colouring>,
        alerts: Vec<Option<&'static str>>,
    ) -> Side {
        let (cards, mut wirings) = (card::cards(subject, tree), links::connect(subject, tree));
        let (mut problems, mut parts) = (Vec::new(), Vec::new());
        for (index, Item { role, label, children, nodes, .. }) in tree.items.iter().enumerate() {
            parts.push(match *role {
                Role::Node(node) => (Details::of_node(subject, &subject.graph()[node]), None),
                Role::Output(value) => (Details::of_values("", &[value], &[]), None),
                Role::Input(value) | Role::Undefined(value) => {
                    (Details::of_values("", &[], &[value]), None)
                }
                Role::Module | Role::Subgraph | Role::Run => {
                    let wiring = wirings.remove(&index).unwrap_or_default();
                    let (links, problem) = wiring.plan(subject, children, &cards);
                    let (entries, layout) = (problem.entries, problems.len());
                    problems.push((problem, *nodes));
                    let group = Group { children: children.clone(), entries, links, layout };
                    (Details::of_values(label, &wiring.entries, &wiring.exits), Some(group))
                }
            });
        }
        let (layouts, places) = layout::solve_all(&problems);
        let entry = |((card, (details, group)), alert): ((_, (_, Option<Group>)), _)| {
            let group = group.map(|group| Group { layout: places[group.layout], ..group });
            Entry { card, details, alert, group }
        };
        let values = (0..subject.graph().value_capacity()).map(ValueId::new);
        Side {
            heading,
            items: cards.into_iter().zip(parts).zip(alerts).map(entry).collect(),
            tensors: values.map(|value| TensorDetails::of(subject, value)).collect(),
            layouts,
            colourings,
            unfolded: tree.unfolded(MOST_ITEMS_AT_FIRST),
        }
    }
}

impl Page {
    pub(crate) fn to_html(&self) -> String {
        let data = serde_json::to_string(self).expect("a page has no maps");
        // The data goes in last, so that nothing in it is taken for a placeholder. Without a `<`,
        // it cannot end its element.
        include_str!("page/page.html")
            .replacen("/* style */", &[GRAPH_STYLE, include_str!("page/page.css")].concat(), 1)
            .replacen("/* script */", SCRIPT, 1)
            .replacen("/* data */", &data.replace('<', "\\u003c"), 1)
    }
}
