//! `reduce`: the smallest model on which something still fails.

mod bypass;
mod rebuild;
mod selection;
mod strip;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use onnxsmith_graph::{self as graph, BodyId, Graph};

pub use strip::strip;

use crate::carve::{Types, drop_idle};
use crate::{Error, Model, functions};

/// Says whether a model fails in the way that is looked for. An error ends the search.
type Judge<'a> = &'a mut dyn FnMut(&Model) -> Result<bool, Error>;

/// Cuts down a model that fails. The result is the last model of which `fails` said so.
pub fn reduce(model: &Model, fails: Judge) -> Result<Model, Error> {
    let mut search = Search { best: model.0.clone(), fails, tried: HashSet::new(), gains: 0 };
    search.tried.insert(fingerprint(&search.best));
    let mut is_first_round = true;
    loop {
        let gains = search.gains;
        search.tidy()?;
        let mut types = Types::of(&search.best, None);
        let graph = &search.best.graph;
        types.complete(
            graph.nodes(BodyId::MAIN).flat_map(|id| graph[id].outputs.iter().flatten().copied()),
        );
        let needed = selection::select(&mut search, &types, is_first_round)?;
        // Later, a node may be needed only because it joins two others.
        bypass::bypass(&mut search, &types, if is_first_round { &needed } else { &[] })?;
        search.open_up()?;
        if search.gains == gains && !is_first_round {
            return Ok(Model(search.best));
        }
        is_first_round = false;
    }
}

struct Search<'a> {
    best: graph::Model,
    fails: Judge<'a>,
    /// No model is tried twice, so the search ends.
    tried: HashSet<u64>,
    gains: usize,
}

impl Search<'_> {
    /// Takes the candidate as the best so far if it fails, and says whether it does.
    fn attempt(&mut self, candidate: graph::Model) -> Result<bool, Error> {
        let (mark, candidate) = (fingerprint(&candidate), Model(candidate));
        if !self.tried.insert(mark) {
            return Ok(mark == fingerprint(&self.best));
        }
        let fails = (self.fails)(&candidate)?;
        if fails {
            (self.best, self.gains) = (candidate.0, self.gains + 1);
        }
        Ok(fails)
    }

    /// Drops what nothing uses, and takes the weights into the model's own file.
    fn tidy(&mut self) -> Result<(), Error> {
        let mut candidate = self.best.clone();
        drop_idle(&mut candidate, 0);
        self.attempt(candidate)?;
        if external_weights(&self.best.graph) > 0
            && let Ok(Ok(whole)) = self.best.to_bytes().map(graph::Model::from_bytes)
        {
            self.attempt(whole)?;
        }
        Ok(())
    }

    /// Brings the nodes of functions and of branches into the main graph, where they can be cut.
    fn open_up(&mut self) -> Result<(), Error> {
        let mut inlined = self.best.clone();
        if !inlined.functions.is_empty() && functions::inline(&mut inlined).is_none() {
            inlined.drop_functions();
            self.attempt(inlined)?;
        }
        let graph = &self.best.graph;
        let choices = graph.nodes(BodyId::MAIN).filter(|&id| graph[id].is("If"));
        let branches: Vec<_> =
            choices.flat_map(|id| graph[id].bodies().map(move |it| (id, it))).collect();
        for (owner, branch) in branches {
            let graph = &self.best.graph;
            if !graph.is_removed(owner)
                && graph[branch].inputs.is_empty()
                && graph[branch].outputs.len() == graph[owner].outputs.len()
            {
                let mut candidate = self.best.clone();
                candidate.graph.hoist(owner, branch);
                self.attempt(candidate)?;
            }
        }
        Ok(())
    }
}

fn external_weights(graph: &Graph) -> usize {
    let weights = graph.values().filter_map(|value| graph[value].initializer.as_ref());
    weights.filter(|stored| stored.is_external()).count()
}

/// Tells apart the models that one search makes.
fn fingerprint(model: &graph::Model) -> u64 {
    let (graph, mut hasher) = (&model.graph, DefaultHasher::new());
    for node in graph.nodes_within(BodyId::MAIN).into_iter().map(|id| &graph[id]) {
        (&node.op_type, &node.inputs, &node.outputs).hash(&mut hasher);
    }
    for ports in [&graph.main().inputs, &graph.main().outputs] {
        Vec::from_iter(ports.iter().map(|port| &graph[port.value].name)).hash(&mut hasher);
    }
    let weights = graph.initializers(BodyId::MAIN).count();
    (weights, external_weights(graph), model.functions.len()).hash(&mut hasher);
    hasher.finish()
}
