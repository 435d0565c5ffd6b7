//! What the stages have made of a model, with all that its verification needs.

use onnxsmith_ambient::progress;
use onnxsmith_graph::{BodyId, Graph, Model};
use onnxsmith_ops::NEWEST_OPSET;
use onnxsmith_rewrite::simplify::{Kept, SIMPLIFICATIONS, Simplification, simplify};
use onnxsmith_rewrite::{Applied, Goal};
use onnxsmith_verify::Rewrite;

use super::open_goal;
use crate::input_shapes::Reshaping;
use crate::resizing::Resizing;
use crate::{Error, Options, versions};

#[derive(Default)]
pub(crate) struct Change {
    /// What verification compares with: the model after its assumed repairs.
    pub(crate) baseline: Graph,
    pub(crate) result: Model,
    pub(crate) patches: Vec<Applied>,
    pub(crate) reshaping: Reshaping,
    pub(crate) resizing: Resizing,
    pub(crate) has_assumed_repairs: bool,
    /// Whether a node of the result is another, or is read at another opset, than in the baseline.
    pub(crate) is_rewritten: bool,
    pub(crate) changed_bodies: Vec<BodyId>,
    /// Nodes were written anew for another opset or for a target.
    pub(super) is_lowered: bool,
}

impl Change {
    pub(crate) fn rewrite(&self) -> Rewrite<'_> {
        Rewrite {
            original: &self.baseline,
            result: &self.result.graph,
            patches: &self.patches,
            changed_bodies: &self.changed_bodies,
        }
    }

    /// Simplifies the result if that is asked for, and tidies one that was lowered.
    pub(crate) fn tidy(&mut self, options: &Options) -> Result<(), Error> {
        if !options.simplify && !options.is_import && !self.is_lowered {
            return Ok(());
        }
        let is_wanted = |rule: &&Simplification| {
            (options.simplify || !rule.fuses) && !options.ignores(rule.name)
        };
        let rules: Vec<_> = SIMPLIFICATIONS.iter().copied().filter(is_wanted).collect();
        let goal =
            Goal { opset: self.result.opset().unwrap_or(NEWEST_OPSET), ..open_goal(options)? };
        let kept = match options.is_import && !options.simplify {
            true => Kept::floats_of(&self.result.graph),
            false => options.kept.clone(),
        };
        progress::begin("simplifying");
        let simplified = simplify(&mut self.result.graph, &rules, &goal, &kept);
        self.is_rewritten |= simplified.is_changed;
        self.patches.extend(simplified.applied);
        self.changed_bodies.extend(simplified.changed_bodies);
        if self.result.graph.initializers(BodyId::MAIN).next().is_some()
            || !self.changed_bodies.is_empty()
        {
            self.result.ir_version =
                self.result.ir_version.max(Some(versions::IR_WITH_CONSTANT_WEIGHTS));
        }
        Ok(())
    }
}
