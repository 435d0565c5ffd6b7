//! Cuts a long list of items into runs, so that no group is too large to lay out or to read.

use crate::card;
use crate::subject::Subject;
use crate::tree::{Role, Tree};

const MOST_ITEMS: usize = 64;
const USUAL_RUN: usize = 32;
const MOST_RUNS: usize = 16;
/// A module of this many nodes stays in sight, unless there are too many such.
const LANDMARK_NODES: usize = 8;
const MOST_LANDMARKS: usize = 12;
/// Between two of those, more items than this are folded.
const MOST_BETWEEN: usize = 4;

/// The items themselves if they are few. `edges` lead from one place in `items` to a later one.
pub(crate) fn fold(
    subject: &Subject,
    tree: &mut Tree,
    items: &[usize],
    edges: &[(usize, usize)],
) -> Vec<usize> {
    let mut steps = vec![0isize; items.len() + 1];
    for &(from, to) in edges {
        steps[from + 1] += 1;
        steps[to + 1] -= 1;
    }
    let add = |sum: &mut isize, step: isize| {
        *sum += step;
        Some(*sum)
    };
    let severed: Vec<_> = steps.into_iter().scan(0, add).collect();
    let is_landmark = |&place: &usize| tree.items[items[place]].nodes >= LANDMARK_NODES;
    let landmarks: Vec<_> = (0..items.len()).filter(is_landmark).collect();
    if items.len() <= MOST_ITEMS || !(1..=MOST_LANDMARKS).contains(&landmarks.len()) {
        return cut(subject, tree, items, &severed);
    }
    let (mut folded, mut start) = (Vec::new(), 0);
    for end in landmarks.into_iter().chain([items.len()]) {
        let between = &items[start..end];
        match cut(subject, tree, between, &severed[start..end]) {
            few if few.len() <= MOST_BETWEEN => folded.extend(few),
            many => folded.push(add_run(subject, tree, between, many)),
        }
        folded.extend(items.get(end));
        start = end + 1;
    }
    folded
}

fn add_run(subject: &Subject, tree: &mut Tree, items: &[usize], children: Vec<usize>) -> usize {
    let [first, last] = [0, items.len() - 1].map(|it| card::title(subject, &tree.items[items[it]]));
    tree.add_group(Role::Run, format!("{first} … {last}"), children)
}

/// `severed` has the number of edges that a cut before each item would sever.
fn cut(subject: &Subject, tree: &mut Tree, items: &[usize], severed: &[isize]) -> Vec<usize> {
    if items.len() <= MOST_ITEMS {
        return items.to_vec();
    }
    let count = items.len().div_ceil(USUAL_RUN).min(MOST_RUNS);
    let leeway = items.len() / count / 3;
    let narrowest = |even: usize| {
        let near = even - leeway..=even + leeway;
        near.min_by_key(|&place| (severed[place], place.abs_diff(even))).unwrap_or(even)
    };
    let ends = (1..count).map(|run| narrowest(run * items.len() / count)).chain([items.len()]);
    let (mut runs, mut start) = (Vec::new(), 0);
    for end in ends {
        let children = cut(subject, tree, &items[start..end], &severed[start..end]);
        runs.push(add_run(subject, tree, &items[start..end], children));
        start = end;
    }
    runs
}
