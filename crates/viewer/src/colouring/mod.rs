//! The ways in which items are coloured. Each colour that tells something has words beside it.

mod operators;
mod target;
mod time;

use serde::Serialize;

pub(crate) use operators::by_operator;
pub(crate) use target::by_target;
pub use time::Timings;
pub(crate) use time::by_time;

use crate::tree::Tree;

/// A class of `tones.css`.
pub(crate) type Tone = &'static str;

#[derive(Serialize)]
pub(crate) struct Colouring {
    pub(crate) name: String,
    pub(crate) legend: Vec<(Tone, String)>,
    /// One for each item.
    pub(crate) paints: Vec<Paint>,
}

#[derive(Clone, Default, Serialize)]
pub(crate) struct Paint {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) tone: Option<Tone>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) badges: Vec<(Tone, String)>,
    /// For the side panel.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) note: Option<String>,
}

/// One of the classes into which a colouring sorts cells.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Class {
    pub(crate) tone: Tone,
    pub(crate) word: &'static str,
    pub(crate) has_badge: bool,
}

impl Colouring {
    /// A group gets the tone of the first of `classes` that it holds, and a count for each.
    pub(crate) fn tallied(
        name: &str,
        tree: &Tree,
        classes: &[Class],
        cells: Vec<Option<(Class, String)>>,
    ) -> Colouring {
        let (mut paints, mut legend) = (vec![Paint::default(); cells.len()], Vec::new());
        for class in classes {
            let is_member =
                |cell: &Option<(Class, _)>| cell.as_ref().is_some_and(|it| it.0 == *class);
            let totals = tree.totals(cells.iter().map(|it| usize::from(is_member(it))).collect());
            let counted = |total: usize| format!("{total} {}", class.word);
            for (item, &total) in totals.iter().enumerate().filter(|(_, total)| **total > 0) {
                let paint = &mut paints[item];
                paint.tone = paint.tone.or(Some(class.tone));
                let (badge, note) = match (&cells[item], &paint.note) {
                    (Some((_, note)), _) => (class.word.to_owned(), note.clone()),
                    (_, Some(earlier)) => {
                        (counted(total), format!("{earlier}, {}", counted(total)))
                    }
                    _ => (counted(total), counted(total)),
                };
                paint.badges.extend(class.has_badge.then_some((class.tone, badge)));
                paint.note = Some(note);
            }
            let total = totals[tree.root()];
            legend.extend((total > 0).then(|| (class.tone, counted(total))));
        }
        Colouring { name: name.to_owned(), legend, paints }
    }
}
