//! The helpers that generated code may call. Only those that it does call are printed.
//!
//! Blank lines divide the files into pieces. A piece defines the `ox_` and `OX_` names that no earlier
//! one mentions.

use std::collections::HashSet;

use super::scalar::words;

const FILES: [&str; 5] = [
    include_str!("library/scalars.c"),
    include_str!("library/vectors.c"),
    include_str!("library/functions.c"),
    include_str!("library/rows.c"),
    include_str!("library/products.c"),
];

fn own_names(code: &str) -> impl Iterator<Item = &str> {
    words(code).filter(|word| word.starts_with("ox_") || word.starts_with("OX_"))
}

pub(super) fn needed_by(code: &str) -> String {
    let mut known = HashSet::new();
    let pieces = FILES.iter().flat_map(|file| file.trim_end().split("\n\n"));
    let pieces: Vec<(&str, Vec<&str>)> = pieces
        .map(|piece| (piece, own_names(piece).filter(|name| known.insert(*name)).collect()))
        .collect();
    let (mut needed, mut chosen): (HashSet<&str>, _) = (own_names(code).collect(), Vec::new());
    for (piece, defined) in pieces.iter().rev() {
        if defined.iter().any(|name| needed.contains(name)) {
            needed.extend(own_names(piece));
            chosen.extend(["\n\n", piece]);
        }
    }
    chosen.into_iter().rev().collect()
}
