//! The Python functions for what PyTorch has no one call for. A model gets those that it uses.

const FILES: &[&str] = &[
    include_str!("library/activations.py"),
    include_str!("library/indexing.py"),
    include_str!("library/layout.py"),
    include_str!("library/quantization.py"),
    include_str!("library/recurrent.py"),
    include_str!("library/reduction.py"),
    include_str!("library/resize.py"),
    include_str!("library/windows.py"),
];

/// Whether the text has this word, other than as an attribute.
pub(super) fn has_word(text: &str, word: &str) -> bool {
    let is_inside = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.match_indices(word).any(|(at, _)| {
        !text[..at].ends_with(|c| is_inside(c) || c == '.')
            && !text[at + word.len()..].starts_with(is_inside)
    })
}

/// The functions that the code calls, directly or not, each followed by two empty lines.
pub(super) fn needed_by(code: &str) -> String {
    let functions = FILES.iter().flat_map(|file| file.split("\n\n\n").skip(1));
    let mut left: Vec<_> = functions
        .filter_map(|text| Some((text.strip_prefix("def ")?.split_once('(')?.0, text)))
        .collect();
    let mut needed = String::new();
    while let Some(at) =
        left.iter().position(|(name, _)| has_word(code, name) || has_word(&needed, name))
    {
        needed = needed + left.remove(at).1.trim_end() + "\n\n\n";
    }
    needed
}
