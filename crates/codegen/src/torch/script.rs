//! The statements of `forward`. A variable stands in them as a mark, until `naming` gives it a name.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use super::syntax::needs_brackets;
use super::weights::Weights;

/// It opens and closes a variable's number. No text from the model gets into a statement.
const MARK: char = '`';
/// An expression takes in the one before it while both together are about so long.
const LONGEST_MERGED: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    /// An assignment that may go if it is unused, or move into its only reader.
    Pure,
    /// An assignment that keeps its line.
    Pinned,
    Statement,
    /// The head of a loop.
    Loop,
}

pub(super) struct Line {
    pub(super) depth: usize,
    pub(super) kind: Kind,
    pub(super) targets: Vec<usize>,
    pub(super) text: String,
    /// The part of the model that it belongs to, if that is known.
    pub(super) section: String,
}

#[derive(Default)]
pub(super) struct Script {
    pub(super) lines: RefCell<Vec<Line>>,
    /// For each variable, what its name is to start with.
    pub(super) stems: RefCell<Vec<String>>,
    pub(super) weights: RefCell<Weights>,
    pub(super) section: RefCell<String>,
    depth: Cell<usize>,
    /// The variables that hold an expression which may be asked for again, and their depths.
    shared: RefCell<HashMap<String, (String, usize)>>,
}

pub(super) fn mark(variable: usize) -> String {
    format!("{MARK}{variable}{MARK}")
}

/// The variables that a text mentions.
pub(super) fn mentions(text: &str) -> impl Iterator<Item = usize> {
    text.split(MARK).skip(1).step_by(2).map(|number| number.parse().expect("marks hold numbers"))
}

pub(super) fn with_names(text: &str, name: impl Fn(usize) -> String) -> String {
    let mut names = mentions(text).map(name);
    text.split(MARK)
        .step_by(2)
        .map(|plain| plain.to_owned() + &names.next().unwrap_or_default())
        .collect()
}

impl Script {
    pub(super) fn variable(&self, stem: &str) -> String {
        let mut stems = self.stems.borrow_mut();
        stems.push(stem.to_owned());
        mark(stems.len() - 1)
    }

    pub(super) fn depth(&self) -> usize {
        self.depth.get()
    }

    fn push(&self, kind: Kind, targets: &[String], text: String) {
        let (targets, section) =
            (targets.iter().flat_map(|it| mentions(it)).collect(), self.section.borrow().clone());
        self.lines.borrow_mut().push(Line { depth: self.depth(), kind, targets, text, section });
    }

    /// Gives the expression a variable.
    pub(super) fn set(&self, stem: &str, expression: String) -> String {
        self.set_all(Kind::Pure, stem, 1, expression).remove(0)
    }

    /// With a count above 1, the expression is unpacked.
    pub(super) fn set_all(
        &self,
        kind: Kind,
        stem: &str,
        count: usize,
        expression: String,
    ) -> Vec<String> {
        let targets: Vec<_> = (0..count).map(|_| self.variable(stem)).collect();
        self.push(kind, &targets, expression);
        targets
    }

    /// Like `set`, but an expression that has a variable in scope keeps it.
    pub(super) fn share(&self, stem: &str, expression: String) -> String {
        let mut shared = self.shared.borrow_mut();
        let entry = shared.entry(expression.clone());
        entry.or_insert_with(|| (self.set(stem, expression), self.depth())).0.clone()
    }

    pub(super) fn statement(&self, text: String) {
        self.push(Kind::Statement, &[], text);
    }

    pub(super) fn block(&self, kind: Kind, head: String, fill: impl FnOnce()) {
        self.push(kind, &[], head + ":");
        self.depth.set(self.depth() + 1);
        fill();
        self.depth.set(self.depth() - 1);
        self.shared.borrow_mut().retain(|_, (_, depth)| *depth <= self.depth());
    }

    /// The lines without those that nothing reads, and with short expressions inside their readers.
    pub(super) fn tidy_lines(&self) -> Vec<Line> {
        let mut reads = vec![0usize; self.stems.borrow().len()];
        let mut needed = Vec::new();
        for line in self.lines.take().into_iter().rev() {
            if line.kind != Kind::Pure || line.targets.iter().any(|&target| reads[target] > 0) {
                mentions(&line.text).for_each(|variable| reads[variable] += 1);
                needed.push(line);
            }
        }
        let mut lines: Vec<Line> = Vec::new();
        for mut line in needed.into_iter().rev() {
            while let Some(text) = lines.last().and_then(|before| merged(before, &line, &reads)) {
                let before = lines.pop().expect("it was just read");
                line.text = text;
                if line.section.is_empty() {
                    line.section = before.section;
                }
            }
            lines.push(line);
        }
        lines
    }
}

/// The text of `line` with the expression of the line before it inside, if that is right and reads well.
fn merged(before: &Line, line: &Line, reads: &[usize]) -> Option<String> {
    let (&[target], Kind::Pure) = (&before.targets[..], before.kind) else { return None };
    let is_near = before.depth == line.depth
        && (before.section == line.section || before.section.is_empty() || line.section.is_empty());
    (is_near && reads[target] == 1).then_some(())?;
    let (head, tail) = line.text.split_once(&mark(target))?;
    let text = match needs_brackets(head, &before.text, tail) {
        true => format!("{head}({}){tail}", before.text),
        false => format!("{head}{}{tail}", before.text),
    };
    let is_whole = tail.is_empty() && matches!(head, "" | "return ");
    (is_whole || with_names(&text, |_| "x_2".to_owned()).len() <= LONGEST_MERGED).then_some(text)
}
