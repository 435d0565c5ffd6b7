//! Decision trees in one form for all three operators.

use crate::operators::ml::attributes::count;
use crate::operators::ml::samples::{Precision, rows_and_features};
use crate::operators::prelude::*;

/// A position among the branches, or among the leaves.
#[derive(Clone, Copy, Debug)]
pub(super) enum Link {
    Branch(usize),
    Leaf(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Test {
    AtMost,
    Below,
    AtLeast,
    Above,
    Equal,
    Unequal,
    /// Membership in the set of this number.
    Member(usize),
}

/// In the order of the numbers that TreeEnsemble gives them.
pub(super) const COMPARISONS: &[(&str, Test)] = &[
    ("BRANCH_LEQ", Test::AtMost),
    ("BRANCH_LT", Test::Below),
    ("BRANCH_GTE", Test::AtLeast),
    ("BRANCH_GT", Test::Above),
    ("BRANCH_EQ", Test::Equal),
    ("BRANCH_NEQ", Test::Unequal),
];

#[derive(Clone, Copy, Debug)]
pub(super) struct Branch {
    pub(super) feature: usize,
    pub(super) test: Test,
    pub(super) threshold: f64,
    /// NaN passes the test. It passes `Unequal` in any case.
    pub(super) missing_passes: bool,
    pub(super) if_true: Link,
    pub(super) if_false: Link,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Vote {
    pub(super) target: usize,
    pub(super) weight: f64,
}

impl Vote {
    /// `name` is the attribute that gives the target.
    pub(super) fn new(name: &str, target: i64, targets: usize, weight: f64) -> Result<Vote> {
        let target = count(name, target, 0)?;
        if target >= targets {
            let fault =
                fault!(Form, "a leaf votes for number {target}, but there are only {targets}");
            return Err(fault.at_attribute(name, ""));
        }
        Ok(Vote { target, weight })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Aggregate {
    Sum,
    Average,
    Min,
    Max,
}

/// Every link is in range.
#[derive(Debug, Default)]
pub(super) struct Forest {
    pub(super) roots: Vec<Link>,
    branches: Vec<Branch>,
    /// How many features a row needs.
    width: usize,
    /// The votes of each leaf.
    pub(super) leaves: Vec<Positions<usize>>,
    pub(super) votes: Vec<Vote>,
    pub(super) sets: Vec<Vec<f64>>,
}

impl Forest {
    /// The forest, unless a path in it never ends. Branches may share a subtree.
    pub(super) fn without_cycles(self) -> Result<Forest> {
        let children = |index: usize| {
            let Branch { if_true, if_false, .. } = self.branches[index];
            [if_true, if_false].into_iter().filter_map(|link| match link {
                Link::Branch(child) => Some(child),
                Link::Leaf(_) => None,
            })
        };
        let mut left = self.branches.len();
        let mut parents = vec![0usize; left];
        (0..left).flat_map(children).for_each(|child| parents[child] += 1);
        let mut free: Vec<_> = (0..left).filter(|&index| parents[index] == 0).collect();
        while let Some(index) = free.pop() {
            left -= 1;
            for child in children(index) {
                parents[child] -= 1;
                if parents[child] == 0 {
                    free.push(child);
                }
            }
        }
        if left > 0 {
            let fault = fault!(Form, "the branches of a tree form a cycle");
            return Err(fault
                .at_attribute("nodes_truenodeids", "")
                .at_attribute("nodes_falsenodeids", ""));
        }
        Ok(self)
    }

    /// The number of rows of an input, which must have every feature that the trees read.
    pub(super) fn rows_of(&self, x: &Fact) -> Result<Dim> {
        let (rows, features) = rows_and_features(x)?;
        match features.size().filter(|&features| features < self.width) {
            Some(features) => Err(fault!(
                Operands,
                "a tree reads feature {}, which the input lacks",
                self.width - 1
            )
            .at_input(0, format!("has {features} features"))),
            None => Ok(rows),
        }
    }

    pub(super) fn push(&mut self, branch: Branch) {
        self.width = self.width.max(branch.feature + 1);
        self.branches.push(branch);
    }

    fn leaf_for(&self, row: &[f64], mut link: Link) -> usize {
        loop {
            let branch = match link {
                Link::Leaf(leaf) => return leaf,
                Link::Branch(index) => &self.branches[index],
            };
            let (x, threshold) = (row[branch.feature], branch.threshold);
            let passes = match branch.test {
                Test::AtMost => x <= threshold,
                Test::Below => x < threshold,
                Test::AtLeast => x >= threshold,
                Test::Above => x > threshold,
                Test::Equal => x == threshold,
                Test::Unequal => x != threshold,
                Test::Member(set) => self.sets[set].contains(&x),
            };
            let passes = passes || (branch.missing_passes && x.is_nan());
            link = if passes { branch.if_true } else { branch.if_false };
        }
    }

    /// Gathers the votes for each target, and adds its base value. One with neither gets `None`.
    pub(super) fn tally(
        &self,
        row: &[f64],
        aggregate: Aggregate,
        base: &[f64],
        precision: Precision,
        totals: &mut [Option<f64>],
    ) {
        totals.fill(None);
        for &root in &self.roots {
            for &Vote { target, weight } in
                &self.votes[self.leaves[self.leaf_for(row, root)].clone()]
            {
                totals[target] = Some(totals[target].map_or(weight, |total| match aggregate {
                    Aggregate::Sum | Aggregate::Average => precision.round(total + weight),
                    Aggregate::Min => total.min(weight),
                    Aggregate::Max => total.max(weight),
                }));
            }
        }
        if aggregate == Aggregate::Average {
            totals.iter_mut().flatten().for_each(|total| *total /= self.roots.len() as f64);
        }
        for (total, base) in totals.iter_mut().zip(base) {
            *total = Some(precision.round(total.unwrap_or(0.0) + base));
        }
    }
}
