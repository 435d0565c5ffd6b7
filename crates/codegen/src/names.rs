//! Identifiers from a model's names, which may hold anything.

use std::collections::{HashMap, HashSet};

const LONGEST: usize = 64;

/// Hands out each identifier once.
#[derive(Clone, Default)]
pub(crate) struct Names {
    taken: HashSet<String>,
    last_numbers: HashMap<String, usize>,
}

impl Names {
    pub(crate) fn reserving<'a>(words: impl IntoIterator<Item = &'a str>) -> Names {
        Names { taken: words.into_iter().map(str::to_owned).collect(), ..Names::default() }
    }

    /// An identifier that is as near to the name as can be. `stem` goes before one without a first letter.
    pub(crate) fn fresh(&mut self, name: &str, stem: &str) -> String {
        let words = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty());
        let joined = words.collect::<Vec<_>>().join("_");
        // Exporters put what tells names apart at the end.
        let end = &joined[joined.len().saturating_sub(LONGEST)..];
        let whole_words = end.split_once('_').filter(|_| end.len() < joined.len());
        let base = match whole_words.map_or(end, |(_, rest)| rest) {
            "" => stem.to_owned(),
            word if word.starts_with(|c: char| c.is_ascii_digit()) => format!("{stem}_{word}"),
            word => word.to_owned(),
        };
        self.fresh_as(base)
    }

    /// An identifier as it is, or with a number after it.
    pub(crate) fn fresh_as(&mut self, base: String) -> String {
        let number = self.last_numbers.entry(base.clone()).or_insert(1);
        let mut candidate = base.clone();
        while !self.taken.insert(candidate.clone()) {
            *number += 1;
            candidate = format!("{base}_{number}");
        }
        candidate
    }
}
