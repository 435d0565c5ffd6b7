//! Colours by the kind of operator.

use super::{Colouring, Paint, Tone};
use crate::subject::Subject;
use crate::tree::{Item, Role, Tree};

/// Each tone, its word, and parts of the names of its operators. The first match holds.
const FAMILIES: [(Tone, &str, &[&str]); 4] = [
    ("blue", "product", &["Conv", "MatMul", "Gemm", "Attention", "Einsum", "LSTM", "GRU", "RNN"]),
    ("green", "norm or reduction", &["Norm", "Pool", "Reduce", "ArgM", "LRN", "TopK", "CumSum"]),
    (
        "amber",
        "activation",
        &["elu", "Elu", "Sigmoid", "Tanh", "Soft", "Swish", "Mish", "Clip", "Erf"],
    ),
    (
        "violet",
        "movement",
        &[
            "hape",
            "queeze",
            "Transpose",
            "Flatten",
            "Concat",
            "Split",
            "Slice",
            "Gather",
            "Scatter",
            "Expand",
            "Tile",
            "Pad",
            "Resize",
            "Space",
        ],
    ),
];

pub(crate) fn by_operator(subject: &Subject, tree: &Tree) -> Colouring {
    let tone = |item: &Item| {
        let Role::Node(node) = item.role else { return None };
        let is_part = |part: &&str| subject.graph()[node].op_type.contains(part);
        FAMILIES.iter().find(|family| family.2.iter().any(is_part)).map(|family| family.0)
    };
    Colouring {
        name: "Operator".to_owned(),
        legend: FAMILIES.map(|(tone, word, _)| (tone, word.to_owned())).into(),
        paints: tree.items.iter().map(|it| Paint { tone: tone(it), ..Paint::default() }).collect(),
    }
}
