use onnxsmith_graph::{Attribute, AttributeValue};
use onnxsmith_ops::{FaultKind, Place};
use onnxsmith_rewrite::{Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "attribute-spelling",
    scope: Scope::Always,
    manual: "\
An attribute names a choice in a framework's words, or in the wrong case: `bilinear` for a Resize,
`replicate` for a Pad, `same_upper` for `auto_pad`.

The fix is assumed: it gets ONNX's word for that choice.",
    elsewhere: &[],
    find,
};

const SYNONYMS: &[(&str, &str)] = &[
    ("bilinear", "linear"),
    ("trilinear", "linear"),
    ("bicubic", "cubic"),
    ("replicate", "edge"),
    ("circular", "wrap"),
];

fn find(site: &Site) -> Option<Finding> {
    let fault = site.invalidity().filter(|fault| fault.kind == FaultKind::Form)?;
    let (Place::Attribute(name), _) = fault.labels.first()? else { return None };
    let AttributeValue::String(given) = site.node.attribute(name)? else { return None };
    let lower = str::from_utf8(given).ok()?.to_lowercase();
    let synonym =
        SYNONYMS.iter().find(|(word, _)| *word == lower).map(|(_, word)| word.to_string());
    [lower.to_uppercase(), lower].into_iter().chain(synonym).find_map(|word| {
        // It keeps its place, or the fault of a later attribute would hide that it is still wrong.
        let mut respelled = site.node.clone();
        *respelled.attributes.iter_mut().find(|it| it.name == *name)? =
            Attribute::new(name, &*word);
        let blames_it = |(place, _): &(Place, String)| *place == Place::Attribute(name.clone());
        if site.facts.read(&respelled).fault.is_some_and(|fault| fault.labels.iter().any(blames_it))
        {
            return None;
        }
        let edit = site.amend(|_, node| {
            *node = respelled;
            Ok(())
        });
        Some(Finding::of(fault).patch(FixKind::Assumed, format!("{word:?} is meant"), edit))
    })
}
