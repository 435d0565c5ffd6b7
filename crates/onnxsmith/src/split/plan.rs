//! Finds where to cut a model so that its target takes the middle.

use std::collections::HashMap;

use onnxsmith_graph::{BodyId, Graph, Model, NodeId};
use onnxsmith_rewrite::prune;

use super::Role;
use super::cut::Cutter;
use crate::pipeline::{self, Change, Outcome};
use crate::wording::listed;
use crate::{Diagnostic, Error, Options, functions, versions};

/// A cut can bring out further obstacles, which then go to the host too.
const MOST_ROUNDS: usize = 8;

pub(super) struct Plan {
    /// The model with its repairs, which is what is cut.
    pub(super) whole: Model,
    pub(super) repair: Outcome,
    /// As they were cut, in order.
    pub(super) parts: Vec<(Role, Model)>,
    /// What the nodes on the host were refused for.
    pub(super) obstacles: Vec<Diagnostic>,
    pub(super) lowering: Outcome,
}

impl Options {
    /// For the model as a whole, which only has to be valid.
    pub(super) fn for_repair(&self) -> Options {
        Options { target: None, opset: None, ..self.clone() }
    }

    /// For the accelerator part of a model that has been repaired.
    pub(super) fn for_lowering(&self) -> Options {
        Options { assume_opset: None, input_shapes: Vec::new(), inputs: Vec::new(), ..self.clone() }
    }
}

fn run(model: &Model, options: &Options) -> Result<Outcome, Error> {
    pipeline::run(model, options, &pipeline::rules_for(options)?)
}

fn blockers(outcome: &Outcome) -> Vec<Diagnostic> {
    outcome.diagnostics.iter().filter(|found| found.blocks()).cloned().collect()
}

impl Plan {
    /// `None` if no cut helps. `found` is what stands in the way of the model as a whole.
    pub(super) fn new(
        given: &Model,
        found: &[Diagnostic],
        options: &Options,
    ) -> Result<Option<Plan>, Error> {
        let profile = options.validated_profile()?;
        let Some(profile) =
            profile.filter(|_| found.iter().all(|it| !it.blocks() || it.node.is_some()))
        else {
            return Ok(None);
        };
        let mut repair = run(given, &options.for_repair())?;
        let mut whole = repair.change.as_ref().map_or(given, |it: &Change| &it.result).clone();
        if !blockers(&repair).is_empty() || functions::inline(&mut whole).is_some() {
            return Ok(None);
        }
        whole.drop_functions();
        repair.diagnostics.extend(pipeline::freeze_weights(&mut whole, true));
        whole.ir_version = whole.ir_version.max(Some(versions::IR_WITH_CONSTANT_WEIGHTS));
        prune(&mut whole.graph);

        let (options, mut obstacles) = (options.for_lowering(), Vec::new());
        let mut news = blockers(&run(&whole, &options)?);
        for _ in 0..MOST_ROUNDS {
            obstacles.append(&mut news);
            let Some(refused) = nodes_at_fault(&whole.graph, &obstacles) else { break };
            let cutter = Cutter::new(&whole, &refused, profile.fixed_shapes);
            let cut = |allows_head| cutter.parts(&cutter.share_out(&refused, allows_head)?);
            let Some(parts) = cut(true).or_else(|| cut(false)) else { break };
            let Some((_, middle)) = parts.iter().find(|it| it.0 == Role::Accelerator) else {
                break;
            };
            let lowering = run(middle, &options)?;
            news = blockers(&lowering);
            if news.is_empty() {
                return Ok(Some(Plan { whole, repair, parts, obstacles, lowering }));
            }
        }
        Ok(None)
    }

    /// Names the tensors to cut at.
    pub(super) fn advice(&self) -> String {
        let graph = &self.whole.graph;
        let count = |model: &Model| {
            model.graph.nodes(BodyId::MAIN).filter(|&id| !model.graph[id].is("Constant")).count()
        };
        let (mut cuts, mut kept) = (Vec::new(), 0);
        for (role, part) in &self.parts {
            let (ports, side) = match role {
                Role::Head => (&part.graph.main().outputs, "before"),
                Role::Tail => (&part.graph.main().inputs, "after"),
                Role::Accelerator => {
                    kept = count(part);
                    continue;
                }
            };
            let values = ports.iter().map(|port| port.value);
            let mut inner = values.filter(|&value| graph.producer(value).is_some()).peekable();
            cuts.push(match inner.peek() {
                None => "the nodes that read only inputs".to_owned(),
                Some(_) => format!("what comes {side} {}", listed(graph, inner)),
            });
        }
        format!(
            "the target takes {kept} of the {} nodes if the host computes {}; `fix --split` cuts the model there",
            count(&self.whole),
            cuts.join(" and "),
        )
    }
}

/// The node of the main body that each diagnostic is about, or that holds it.
fn nodes_at_fault(graph: &Graph, found: &[Diagnostic]) -> Option<Vec<NodeId>> {
    let mut by_output = HashMap::new();
    for id in graph.nodes(BodyId::MAIN) {
        let inner = graph[id].bodies().flat_map(|body| graph.nodes_within(body));
        for &output in inner.chain([id]).flat_map(|node| graph[node].outputs.iter().flatten()) {
            by_output.insert(graph[output].name.as_str(), id);
        }
    }
    let node = |found: &Diagnostic| {
        // What a patch adds is named after the value that it replaces.
        let name = found.node.as_ref()?.id.output.as_deref()?;
        let mut stems = std::iter::successors(Some(name), |name| Some(name.rsplit_once('_')?.0));
        stems.find_map(|stem| by_output.get(stem).copied())
    };
    found.iter().map(node).collect::<Option<Vec<_>>>().filter(|nodes| !nodes.is_empty())
}
