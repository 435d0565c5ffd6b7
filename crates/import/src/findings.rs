//! What a reader has to report, with one diagnostic for each cause however often it occurs.

use std::collections::{HashMap, HashSet};

use onnxsmith_rewrite::Diagnostic;

const MOST_PLACES: usize = 4;

#[derive(Default)]
pub(crate) struct Findings {
    /// Each with its places.
    found: Vec<(Diagnostic, Vec<String>)>,
    by_message: HashMap<String, usize>,
}

impl Findings {
    /// `place` says where in the user's model it is, and may be empty.
    pub(crate) fn add(&mut self, found: Diagnostic, place: &str) {
        let index = *self.by_message.entry(found.message.clone()).or_insert_with(|| {
            self.found.push((found, Vec::new()));
            self.found.len() - 1
        });
        self.found[index].1.extend((!place.is_empty()).then(|| place.to_owned()));
    }

    pub(crate) fn extend(&mut self, found: Option<Diagnostic>) {
        self.found.extend(found.map(|found| (found, Vec::new())));
    }

    pub(crate) fn finish(self) -> Vec<Diagnostic> {
        let with_places = |(mut found, mut places): (Diagnostic, Vec<String>)| {
            let mut seen = HashSet::new();
            places.retain(|place| seen.insert(place.clone()));
            let shown = places.iter().take(MOST_PLACES).map(|place| format!("at {place}"));
            let more = places.len().checked_sub(MOST_PLACES).filter(|&more| more > 0);
            found
                .notes
                .splice(..0, shown.chain(more.map(|more| format!("and at {more} more places"))));
            found
        };
        self.found.into_iter().map(with_places).collect()
    }
}
