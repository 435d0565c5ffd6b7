//! Folds a model's nodes into groups, by module and by subgraph.

use std::collections::{BTreeSet, HashMap};

use onnxsmith_graph::{BodyId, NodeId, Origin};

use crate::runs;
use crate::scopes::{self, Scope};
use crate::subject::Subject;
use crate::tree::{Role, Tree};

/// More inputs, outputs or subgraphs than this are folded.
const MOST_ABREAST: usize = 12;

pub(crate) fn fold(subject: &Subject) -> Tree {
    let mut bodies = HashMap::<_, Vec<_>>::new();
    for &node in subject.nodes.iter().filter(|&&node| !subject.is_operand(node)) {
        bodies.entry(subject.graph().body_of(node)).or_default().push(node);
    }
    let mut folding = Folding { subject, bodies, tree: Tree::default() };
    let graph = subject.graph();
    let undefined = graph
        .values()
        .filter(|&value| graph[value].origin == Origin::Undefined && !graph[value].uses.is_empty());
    let mut top = folding.abreast("undefined", undefined.map(Role::Undefined));
    top.extend(folding.body(BodyId::MAIN));
    let outputs = graph.main().outputs.iter().map(|port| Role::Output(port.value));
    top.extend(folding.abreast("outputs", outputs));
    folding.tree.add_group(Role::Module, String::new(), top);
    folding.tree
}

struct Folding<'a> {
    subject: &'a Subject,
    bodies: HashMap<BodyId, Vec<NodeId>>,
    tree: Tree,
}

/// The nodes of one body, by their position in it.
struct Members {
    nodes: Vec<NodeId>,
    paths: Vec<Vec<Scope>>,
    /// Only earlier ones, which breaks any cycle.
    sources: Vec<Vec<usize>>,
}

impl Folding<'_> {
    fn abreast(&mut self, title: &str, roles: impl Iterator<Item = Role>) -> Vec<usize> {
        let cells = roles.map(|role| self.tree.add_cell(role, String::new())).collect();
        self.folded_if_many(title, cells)
    }

    fn folded_if_many(&mut self, title: &str, items: Vec<usize>) -> Vec<usize> {
        if items.len() <= MOST_ABREAST {
            return items;
        }
        let children = runs::fold(self.subject, &mut self.tree, &items, &[]);
        vec![self.tree.add_group(Role::Run, title.to_owned(), children)]
    }

    fn body(&mut self, body: BodyId) -> Vec<usize> {
        let graph = self.subject.graph();
        let inputs = graph[body].inputs.iter().filter(|it| graph[it.value].initializer.is_none());
        let mut items = self.abreast("inputs", inputs.map(|port| Role::Input(port.value)));

        let nodes = self.bodies.remove(&body).unwrap_or_default();
        let positions: HashMap<_, _> = nodes.iter().copied().zip(0..).collect();
        let sources_of = |(position, &node): (usize, &NodeId)| {
            let givers = graph.reads(node).into_iter().filter_map(|value| graph.producer(value));
            let givers = givers.filter_map(|giver| positions.get(&giver).copied());
            givers.filter(|&giver| giver < position).collect()
        };
        let sources: Vec<_> = nodes.iter().enumerate().map(sources_of).collect();
        let paths: Vec<_> = nodes.iter().map(|&node| scopes::path_of(graph, node)).collect();
        let all: Vec<_> = (0..nodes.len()).collect();
        let members = Members { paths: scopes::complete(&paths, &sources), nodes, sources };
        items.extend(self.contents(&members, &all, members.shared_path(&all).len()));
        items
    }

    /// The items for some members, whose paths agree up to `depth`.
    fn contents(&mut self, members: &Members, chosen: &[usize], depth: usize) -> Vec<usize> {
        let calls = members.calls(chosen, depth);
        let items: Vec<_> = calls.iter().map(|call| self.item(members, call, depth)).collect();
        let places: HashMap<_, _> = (calls.iter().enumerate())
            .flat_map(|(place, call)| call.iter().map(move |&member| (member, place)))
            .collect();
        let edges = chosen.iter().flat_map(|reader| {
            let sources = members.sources[*reader].iter().filter_map(|source| places.get(source));
            sources.map(|&source| (source, places[reader]))
        });
        runs::fold(self.subject, &mut self.tree, &items, &edges.collect::<Vec<_>>())
    }

    fn item(&mut self, members: &Members, call: &[usize], depth: usize) -> usize {
        let path = members.shared_path(call);
        let names: Vec<_> = path[depth..].iter().map(|scope| &*scope.name).collect();
        if let [only] = *call {
            return self.node(members.nodes[only], names.join("/"));
        }
        let children = self.contents(members, call, path.len());
        let group = self.tree.add_group(Role::Module, names.join("/"), children);
        self.tree.items[group].class = path.last().and_then(|scope| scope.class.clone());
        group
    }

    fn node(&mut self, id: NodeId, label: String) -> usize {
        let node = &self.subject.graph()[id];
        let mut subgraphs = Vec::new();
        for attribute in &node.attributes {
            for &body in attribute.value.bodies() {
                let children = self.body(body);
                if !children.is_empty() {
                    let title = attribute.name.clone();
                    subgraphs.push(self.tree.add_group(Role::Subgraph, title, children));
                }
            }
        }
        if subgraphs.is_empty() {
            return self.tree.add_cell(Role::Node(id), label);
        }
        let mut children = self.folded_if_many("subgraphs", subgraphs);
        children.push(self.tree.add_cell(Role::Node(id), label));
        self.tree.add_group(Role::Subgraph, node.op_type.clone(), children)
    }
}

impl Members {
    fn shared_path(&self, chosen: &[usize]) -> &[Scope] {
        let paths = chosen.iter().map(|&member| &self.paths[member][..]);
        paths.reduce(|a, b| scopes::shared(a, b)).unwrap_or_default()
    }

    /// Sorts members into calls of the modules at `depth`, each after those that it reads from. A
    /// module stays whole unless something outside it lies between two of its nodes.
    fn calls(&self, chosen: &[usize], depth: usize) -> Vec<Vec<usize>> {
        let places: HashMap<_, _> = chosen.iter().copied().zip(0..).collect();
        // A module goes by the place of its first member.
        let mut firsts = HashMap::new();
        let module_of = |(place, &member): (usize, &usize)| {
            self.paths[member].get(depth).map_or(place, |it| *firsts.entry(it).or_insert(place))
        };
        let modules: Vec<usize> = chosen.iter().enumerate().map(module_of).collect();
        let mut readers = vec![Vec::new(); chosen.len()];
        let (mut waiting, mut waiting_outside) = (vec![0; chosen.len()], vec![0; chosen.len()]);
        let mut ready = vec![Vec::new(); chosen.len()];
        for (place, &member) in chosen.iter().enumerate() {
            for &source in self.sources[member].iter().filter_map(|source| places.get(source)) {
                readers[source].push(place);
                waiting[place] += 1;
                waiting_outside[modules[place]] += usize::from(modules[source] != modules[place]);
            }
            ready[modules[place]].extend((waiting[place] == 0).then_some(place));
        }

        let mut free: BTreeSet<_> =
            modules.iter().copied().filter(|&module| waiting_outside[module] == 0).collect();
        let (mut calls, mut left) = (Vec::new(), BTreeSet::from_iter(0..chosen.len()));
        while let Some(&first) = left.first() {
            let (module, mut call) = (free.pop_first().unwrap_or(modules[first]), Vec::new());
            while let Some(place) = ready[module].pop() {
                left.remove(&place);
                call.push(chosen[place]);
                for &reader in &readers[place] {
                    let other = modules[reader];
                    waiting[reader] -= 1;
                    ready[other].extend((waiting[reader] == 0).then_some(reader));
                    if other != module {
                        waiting_outside[other] -= 1;
                        free.extend((waiting_outside[other] == 0).then_some(other));
                    }
                }
            }
            call.sort_unstable();
            calls.push(call);
        }
        calls
    }
}
