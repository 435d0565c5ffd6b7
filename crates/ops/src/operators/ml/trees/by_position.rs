//! Reads the trees of TreeEnsemble, whose branches refer to positions in its lists.

use super::forest::{Branch, COMPARISONS, Forest, Link, Test, Vote};
use super::missing_passes;
use crate::operators::ml::attributes::{check_len, count, numbers, parallel_ints};
use crate::operators::prelude::*;

const BRANCH_MEMBER: i64 = 6;

pub(super) fn read(node: &Reader, targets: usize) -> Result<Forest> {
    node.ignore("nodes_hitrates");
    let mut forest = Forest::default();
    let weights = numbers(node, &["leaf_weights"])?;
    for (at, target) in
        parallel_ints(node, "leaf_targetids", weights.len())?.into_iter().enumerate()
    {
        forest.votes.push(Vote::new("leaf_targetids", target, targets, weights[at])?);
        forest.leaves.push(at..at + 1);
    }

    let thresholds = numbers(node, &["nodes_splits"])?;
    let link = |name: &str, at: i64, is_leaf: bool| match count(name, at, 0)? {
        at if is_leaf && at < weights.len() => Ok(Link::Leaf(at)),
        at if !is_leaf && at < thresholds.len() => Ok(Link::Branch(at)),
        at => {
            let kind = if is_leaf { "leaf" } else { "node" };
            Err(fault!(Form, "there is no {kind} at position {at}").at_attribute(name, ""))
        }
    };
    let column = |name| parallel_ints(node, name, thresholds.len());
    let (true_ids, true_leaves) = (column("nodes_truenodeids")?, column("nodes_trueleafs")?);
    let (false_ids, false_leaves) = (column("nodes_falsenodeids")?, column("nodes_falseleafs")?);
    let (features, modes) = (column("nodes_featureids")?, numbers(node, &["nodes_modes"])?);
    check_len("nodes_modes", modes.len(), thresholds.len())?;
    let missing_passes = missing_passes(node, thresholds.len())?;
    let members = numbers(node, &["membership_values"])?;
    let mut sets = members.split_inclusive(|member| member.is_nan());

    for (at, &threshold) in thresholds.iter().enumerate() {
        let test = match modes[at] as i64 {
            mode @ 0..BRANCH_MEMBER => COMPARISONS[mode as usize].1,
            BRANCH_MEMBER => {
                let fault = || fault!(Form, "node {at} tests for membership, but has no set");
                let set =
                    sets.next().ok_or_else(|| fault().at_attribute("membership_values", ""))?;
                forest.sets.push(set.to_vec());
                Test::Member(forest.sets.len() - 1)
            }
            mode => {
                let fault = fault!(Form, "{mode} is no mode of a tree's node");
                return Err(fault.at_attribute("nodes_modes", ""));
            }
        };
        forest.push(Branch {
            feature: count("nodes_featureids", features[at], 0)?,
            test,
            threshold,
            missing_passes: missing_passes[at],
            if_true: link("nodes_truenodeids", true_ids[at], true_leaves[at] != 0)?,
            if_false: link("nodes_falsenodeids", false_ids[at], false_leaves[at] != 0)?,
        });
    }
    for root in node.ints("tree_roots").unwrap_or_default() {
        forest.roots.push(link("tree_roots", root, false)?);
    }
    forest.without_cycles()
}
