//! What a reader has to report, with one diagnostic for each cause however often it occurs.

use onnxsmith_rewrite::Diagnostic;

const MOST_PLACES: usize = 4;

#[derive(Default)]
pub(crate) struct Findings(Vec<(Diagnostic, Vec<String>)>);

impl Findings {
    /// `place` says where in the user's model it is, and may be empty.
    pub(crate) fn add(&mut self, found: Diagnostic, place: &str) {
        let known = self.0.iter().position(|(it, _)| it.message == found.message);
        let index = known.unwrap_or_else(|| {
            self.0.push((found, Vec::new()));
            self.0.len() - 1
        });
        self.0[index].1.extend((!place.is_empty()).then(|| place.to_owned()));
    }

    pub(crate) fn extend(&mut self, found: Option<Diagnostic>) {
        self.0.extend(found.map(|found| (found, Vec::new())));
    }

    pub(crate) fn finish(self) -> Vec<Diagnostic> {
        let with_places = |(mut found, mut places): (Diagnostic, Vec<String>)| {
            let mut seen = std::collections::HashSet::new();
            places.retain(|place| seen.insert(place.clone()));
            let shown = places.iter().take(MOST_PLACES).map(|place| format!("at {place}"));
            let more = places.len().checked_sub(MOST_PLACES).filter(|&more| more > 0);
            found
                .notes
                .splice(..0, shown.chain(more.map(|more| format!("and at {more} more places"))));
            found
        };
        self.0.into_iter().map(with_places).collect()
    }
}
