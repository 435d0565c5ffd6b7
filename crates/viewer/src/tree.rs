//! What is drawn: cells, and the groups that hold them.

use std::collections::HashMap;

use onnxsmith_graph::{NodeId, ValueId};

use crate::subject::Subject;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Input(ValueId),
    Output(ValueId),
    /// Something reads the value, and nothing gives it.
    Undefined(ValueId),
    Node(NodeId),
    Module,
    /// A subgraph, or a node together with its subgraphs.
    Subgraph,
    /// Consecutive items of a group that would be too large.
    Run,
}

pub(crate) struct Item {
    pub(crate) role: Role,
    /// A group's title, or the modules that hold nothing but this node.
    pub(crate) label: String,
    pub(crate) class: Option<String>,
    pub(crate) parent: Option<usize>,
    /// Each comes after those that it reads from, but for cycles. A cell has none.
    pub(crate) children: Vec<usize>,
    /// How many nodes it stands for.
    pub(crate) nodes: usize,
}

/// A group comes after all that it holds, so the root is last.
#[derive(Default)]
pub(crate) struct Tree {
    pub(crate) items: Vec<Item>,
    cells: HashMap<Role, usize>,
}

impl Tree {
    pub(crate) fn add_cell(&mut self, role: Role, label: String) -> usize {
        let nodes = matches!(role, Role::Node(_)).into();
        self.cells.insert(role, self.items.len());
        self.items.push(Item { role, label, class: None, parent: None, children: vec![], nodes });
        self.items.len() - 1
    }

    pub(crate) fn add_group(&mut self, role: Role, label: String, children: Vec<usize>) -> usize {
        let group = self.items.len();
        children.iter().for_each(|&child| self.items[child].parent = Some(group));
        let nodes = children.iter().map(|&child| self.items[child].nodes).sum();
        self.items.push(Item { role, label, class: None, parent: None, children, nodes });
        group
    }

    pub(crate) fn root(&self) -> usize {
        self.items.len() - 1
    }

    pub(crate) fn cell(&self, role: Role) -> Option<usize> {
        self.cells.get(&role).copied()
    }

    /// The cell from which a value comes. A weight has none.
    pub(crate) fn source(&self, subject: &Subject, value: ValueId) -> Option<usize> {
        match subject.graph().producer(value) {
            Some(node) => self.cell(Role::Node(node)),
            None => self.cell(Role::Input(value)).or_else(|| self.cell(Role::Undefined(value))),
        }
    }

    /// The cell that shows a node. For a Constant it may be that of a reader.
    pub(crate) fn showing(&self, subject: &Subject, node: NodeId) -> Option<usize> {
        let graph = subject.graph();
        let reader = || graph.consumers(graph[node].output(0)?).next();
        self.cell(Role::Node(node)).or_else(|| self.cell(Role::Node(reader()?)))
    }

    /// For each item, the sum over the cells that it stands for.
    pub(crate) fn totals<T: Copy + std::ops::AddAssign>(&self, mut own: Vec<T>) -> Vec<T> {
        for (index, item) in self.items.iter().enumerate() {
            if let Some(parent) = item.parent {
                let amount = own[index];
                own[parent] += amount;
            }
        }
        own
    }

    /// The groups to unfold, a level at a time, so that at most `most` items are in sight. One that
    /// holds most of the model is unfolded anyway, or there would be nothing to see.
    pub(crate) fn unfolded(&self, most: usize) -> Vec<usize> {
        let children = |item: usize| &self.items[item].children;
        let (mut open, mut sight) = (Vec::new(), children(self.root()).clone());
        loop {
            let mut level: Vec<_> =
                sight.iter().copied().filter(|&item| !children(item).is_empty()).collect();
            let more: usize = level.iter().map(|&group| children(group).len() - 1).sum();
            if sight.len() + more > most {
                let all = self.items[self.root()].nodes;
                level.retain(|&group| sight.len() <= most && 4 * self.items[group].nodes > 3 * all);
            }
            if level.is_empty() {
                return open;
            }
            sight.retain(|item| !level.contains(item));
            sight.extend(level.iter().flat_map(|&group| children(group)));
            open.extend(level);
        }
    }

    /// Puts the children of these groups in their place. Outer groups must come first.
    pub(crate) fn dissolve(&mut self, groups: &[usize]) {
        let root = self.root();
        for &group in groups {
            let children = std::mem::take(&mut self.items[group].children);
            children.iter().for_each(|&child| self.items[child].parent = Some(root));
            self.items[group].parent = None;
            let top = &mut self.items[root].children;
            let place = top.iter().position(|&item| item == group).expect("its parent has gone");
            top.splice(place..=place, children);
        }
    }
}
