//! The equation of an Einsum, and the labels that it gives to the operands' axes.

use std::collections::BTreeMap;

use crate::fact::MOST_AXES;
use crate::operators::prelude::*;

/// Names an axis. The axes of an ellipsis come first in an implicit output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    Elided(usize),
    Letter(char),
}

#[derive(Clone, Debug, Default)]
struct Term {
    letters: Vec<char>,
    /// How many letters stand before the ellipsis, if there is one.
    ellipsis: Option<usize>,
}

impl Term {
    fn parse(text: &str) -> Result<Term> {
        let ellipsis = text.find("...");
        let letters: Vec<char> = text.replacen("...", "", 1).chars().collect();
        if let Some(other) = letters.iter().find(|letter| !letter.is_ascii_alphabetic()) {
            return Err(fault!(Form, "{other:?} is no letter, nor part of a term's one ellipsis"));
        }
        ensure!(letters.len() <= MOST_AXES, Unsupported, "a term has too many letters");
        Ok(Term { letters, ellipsis })
    }

    fn labels(&self, elided: usize) -> Vec<Label> {
        let mut labels: Vec<_> = self.letters.iter().copied().map(Label::Letter).collect();
        if let Some(at) = self.ellipsis {
            labels.splice(at..at, (0..elided).map(Label::Elided));
        }
        labels
    }
}

#[derive(Clone, Debug)]
pub struct Equation {
    pub text: String,
    inputs: Vec<Term>,
    output: Term,
}

/// The label of every axis.
pub(super) struct Labels {
    pub(super) inputs: Vec<Vec<Label>>,
    pub(super) output: Vec<Label>,
}

impl Equation {
    pub(super) fn parse(text: &str) -> Result<Equation> {
        let compact = text.replace(' ', "");
        let (left, right) =
            compact.split_once("->").map_or((&*compact, None), |(left, right)| (left, Some(right)));
        let inputs: Vec<Term> = left.split(',').map(Term::parse).collect::<Result<_>>()?;
        let mut uses = BTreeMap::<char, usize>::new();
        for &letter in inputs.iter().flat_map(|term| &term.letters) {
            *uses.entry(letter).or_default() += 1;
        }
        let output = match right {
            Some(right) => Term::parse(right)?,
            None => Term {
                letters: uses.keys().copied().filter(|letter| uses[letter] == 1).collect(),
                ellipsis: Some(0),
            },
        };
        for (index, letter) in output.letters.iter().enumerate() {
            ensure!(uses.contains_key(letter), Form, "no operand has the output's {letter:?}");
            ensure!(
                !output.letters[..index].contains(letter),
                Form,
                "the output repeats {letter:?}"
            );
        }
        Ok(Equation { text: text.to_owned(), inputs, output })
    }

    pub(super) fn operand_count(&self) -> usize {
        self.inputs.len()
    }

    pub(super) fn labels(&self, inputs: &Operands<&Fact>) -> Result<Labels> {
        let mut elided = None;
        for (index, (term, fact)) in self.inputs.iter().zip(inputs.iter()).enumerate() {
            let Ok(rank) = fact.rank() else { continue };
            let fits = match (rank.checked_sub(term.letters.len()), term.ellipsis) {
                (Some(rest), Some(_)) => *elided.get_or_insert(rest) == rest,
                (rest, _) => rest == Some(0),
            };
            if !fits {
                return Err(fault!(Operands, "this operand does not fit {:?}", self.text)
                    .at_input(index, format!("has rank {rank}")));
            }
        }
        let is_known = elided.is_some() || self.inputs.iter().all(|term| term.ellipsis.is_none());
        ensure!(is_known, Undecided, "it needs the rank of an operand with an ellipsis");
        let labels = |term: &Term| term.labels(elided.unwrap_or(0));
        Ok(Labels {
            inputs: self.inputs.iter().map(labels).collect(),
            output: labels(&self.output),
        })
    }
}
