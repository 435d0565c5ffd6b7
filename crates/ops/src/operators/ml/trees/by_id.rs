//! Reads the trees of TreeEnsembleClassifier and TreeEnsembleRegressor, whose nodes and votes name
//! nodes by a tree's id and a node's id.

use super::forest::{Branch, COMPARISONS, Forest, Link, Test, Vote};
use super::missing_passes;
use crate::operators::ml::attributes::{check_len, count, numbers, parallel_ints};
use crate::operators::prelude::*;

/// The tree's id, the node's id and the node's position in the lists, in ascending order.
struct Directory {
    entries: Vec<(i64, i64, usize)>,
    last_found: usize,
}

impl Directory {
    fn new(trees: &[i64], ids: &[i64]) -> Result<Directory> {
        let mut entries: Vec<_> = (0..ids.len()).map(|at| (trees[at], ids[at], at)).collect();
        entries.sort_unstable();
        let is_repeated =
            |pair: &&[(i64, i64, usize)]| (pair[0].0, pair[0].1) == (pair[1].0, pair[1].1);
        if let Some(&[(tree, id, _), _]) = entries.windows(2).find(is_repeated) {
            let fault = fault!(Form, "tree {tree} has two nodes with the id {id}");
            return Err(fault.at_attribute("nodes_nodeids", ""));
        }
        Ok(Directory { entries, last_found: 0 })
    }

    /// The position of the first node of each tree, which is its root.
    fn roots(&self) -> Vec<usize> {
        let trees = self.entries.chunk_by(|a, b| a.0 == b.0);
        let mut roots: Vec<_> =
            trees.filter_map(|tree| tree.iter().map(|entry| entry.2).min()).collect();
        roots.sort_unstable();
        roots
    }

    /// The position of a node that the attribute `name` refers to.
    fn find(&mut self, name: &str, tree: i64, id: i64) -> Result<usize> {
        // Ids mostly count up without gaps, so a guess from the last hit saves the search.
        let last_id = self.entries.get(self.last_found).map_or(0, |entry| entry.1);
        let guess = self.last_found.wrapping_add(id.wrapping_sub(last_id) as usize);
        self.last_found = match self.entries.get(guess) {
            Some(entry) if entry.0 == tree && entry.1 == id => guess,
            _ => self
                .entries
                .binary_search_by_key(&(tree, id), |entry| (entry.0, entry.1))
                .map_err(|_| {
                    fault!(Form, "tree {tree} has no node with the id {id}").at_attribute(name, "")
                })?,
        };
        Ok(self.entries[self.last_found].2)
    }
}

/// The test of a branch, or `None` for a leaf.
fn test_of(mode: &[u8]) -> Result<Option<Test>> {
    if mode == b"LEAF" {
        return Ok(None);
    }
    let known = COMPARISONS.iter().find(|(word, _)| word.as_bytes() == mode);
    known.map(|&(_, test)| Some(test)).ok_or_else(|| {
        let mode = String::from_utf8_lossy(mode);
        fault!(Form, "{mode:?} is no mode of a tree's node").at_attribute("nodes_modes", "")
    })
}

/// `prefix` begins the names of the attributes that hold the votes.
pub(super) fn read(node: &Reader, prefix: &str, targets: usize) -> Result<Forest> {
    node.ignore("nodes_hitrates");
    node.ignore("nodes_hitrates_as_tensor");
    let modes = node.texts("nodes_modes").unwrap_or_default();
    let column = |name| parallel_ints(node, name, modes.len());
    let (trees, features) = (column("nodes_treeids")?, column("nodes_featureids")?);
    let (true_ids, false_ids) = (column("nodes_truenodeids")?, column("nodes_falsenodeids")?);
    let mut directory = Directory::new(&trees, &column("nodes_nodeids")?)?;
    let thresholds = numbers(node, &["nodes_values", "nodes_values_as_tensor"])?;
    check_len("nodes_values", thresholds.len(), modes.len())?;
    let missing_passes = missing_passes(node, modes.len())?;

    let (mut links, mut tests, mut leaf_count) = (Vec::with_capacity(modes.len()), Vec::new(), 0);
    for (at, mode) in modes.iter().enumerate() {
        if let Some(test) = test_of(mode)? {
            links.push(Link::Branch(tests.len()));
            tests.push((at, test));
        } else {
            links.push(Link::Leaf(leaf_count));
            leaf_count += 1;
        }
    }
    let mut forest = Forest::default();
    forest.roots = directory.roots().into_iter().map(|at| links[at]).collect();
    forest.leaves = vec![0..0; leaf_count];
    for (at, test) in tests {
        forest.push(Branch {
            feature: count("nodes_featureids", features[at], 0)?,
            test,
            threshold: thresholds[at],
            missing_passes: missing_passes[at],
            if_true: links[directory.find("nodes_truenodeids", trees[at], true_ids[at])?],
            if_false: links[directory.find("nodes_falsenodeids", trees[at], false_ids[at])?],
        });
    }
    let mut votes = read_votes(node, prefix, targets, &mut directory, &links)?;
    votes.sort_by_key(|&(leaf, _)| leaf);
    for of_leaf in votes.chunk_by(|a, b| a.0 == b.0) {
        forest.leaves[of_leaf[0].0] = forest.votes.len()..forest.votes.len() + of_leaf.len();
        forest.votes.extend(of_leaf.iter().map(|&(_, vote)| vote));
    }
    forest.without_cycles()
}

/// Each vote with its leaf.
fn read_votes(
    node: &Reader,
    prefix: &str,
    targets: usize,
    directory: &mut Directory,
    links: &[Link],
) -> Result<Vec<(usize, Vote)>> {
    let [trees, nodes, chosen, weights, precise_weights] =
        ["treeids", "nodeids", "ids", "weights", "weights_as_tensor"]
            .map(|end| format!("{prefix}_{end}"));
    let weights = numbers(node, &[&weights, &precise_weights])?;
    let column = |name| parallel_ints(node, name, weights.len());
    let (tree_ids, node_ids, target_ids) = (column(&trees)?, column(&nodes)?, column(&chosen)?);
    let mut votes = Vec::with_capacity(weights.len());
    for (at, &weight) in weights.iter().enumerate() {
        // Old converters gave votes to branches too, where they never count.
        if let Link::Leaf(leaf) = links[directory.find(&nodes, tree_ids[at], node_ids[at])?] {
            votes.push((leaf, Vote::new(&chosen, target_ids[at], targets, weight)?));
        }
    }
    Ok(votes)
}
