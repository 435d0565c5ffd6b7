//! Takes a model from the fixed input sizes that it declares to others, and verifies that.

use onnxsmith_graph::{DeclaredSize, Graph};
use onnxsmith_rewrite::resize::{self, ChangedAxis, Followed};
use onnxsmith_verify::{Rewrite, Verdict, batch_interaction, verify};

use crate::input_shapes::declare_size;
use crate::{Diagnostic, Error, Options, Severity, Verify, session};

/// The axes that were given other sizes.
#[derive(Default)]
pub(crate) struct Resizing {
    /// Those that had a fixed size.
    overridden: Vec<ChangedAxis>,
    /// Dynamic first axes that got a size. Making a batch of 1 dynamic is often done by editing
    /// the declaration alone, which leaves the 1 in the constants.
    bound: Vec<ChangedAxis>,
    batch: Vec<ChangedAxis>,
    /// The graph at the old sizes, before and after its constants were rewritten, if any were.
    rewrite: Option<[Graph; 2]>,
}

impl Resizing {
    /// Compares the inputs of a graph with those of the one that it was cloned from, and declares
    /// the overridden sizes as they were, until they are [followed](Self::follow).
    pub(crate) fn defer(given: &Graph, graph: &mut Graph) -> Resizing {
        let mut resizing = Resizing::default();
        for (before, after) in given.main().inputs.iter().zip(&graph.main().inputs) {
            let [old, new] = [before, after].map(|port| {
                port.annotation.tensor_type().and_then(|it| it.shape.clone()).unwrap_or_default()
            });
            for (axis, (old, new)) in old.into_iter().zip(new).enumerate() {
                let changed =
                    |old| ChangedAxis { input: after.value, axis, old, new: new.size.clone() };
                match (&old.size, &new.size) {
                    (old, new) if old == new => {}
                    (&DeclaredSize::Fixed(old @ 0..), _) => {
                        resizing.overridden.push(changed(old as usize))
                    }
                    (_, DeclaredSize::Fixed(2..)) if axis == 0 => resizing.bound.push(changed(1)),
                    _ => {}
                }
            }
        }
        declare_multiple(graph, &resizing.overridden, 1);
        resizing
    }

    /// Declares the new sizes, and rewrites the constants that stood for the old ones.
    pub(crate) fn follow(&mut self, graph: &mut Graph, opset: i64) -> Vec<Diagnostic> {
        if self.overridden.is_empty() && !self.bound.is_empty() && !resize::fits(graph) {
            self.overridden = std::mem::take(&mut self.bound);
            declare_multiple(graph, &self.overridden, 1);
        }
        let mut followed = Followed::default();
        // A model that does not fit its own sizes proves nothing: the new ones may be the mend.
        if !self.overridden.is_empty() && resize::fits(graph) {
            let before = graph.clone();
            followed = resize::follow(graph, &self.overridden, opset);
            self.rewrite = followed.is_rewritten.then(|| [before, graph.clone()]);
        }
        for axis in &self.overridden {
            declare_size(graph, axis.input, axis.axis, axis.new.clone());
        }
        self.batch = followed.batch;
        followed.diagnostics
    }

    pub(crate) fn is_rewritten(&self) -> bool {
        self.rewrite.is_some()
    }

    /// Compares the rewritten graph with the original at the old sizes. `None` if nothing was rewritten.
    pub(crate) fn verify_at_old_sizes(&self) -> Result<Option<Verdict>, Error> {
        let Some([original, result]) = &self.rewrite else { return Ok(None) };
        let rewrite = Rewrite { original, result, patches: &[], changed_bodies: &[] };
        Ok(Some(verify(rewrite, None, &session::cpu(0)?)))
    }

    /// The diagnostic for a batch whose items change each other's results. `graph` takes any size.
    pub(crate) fn check_batch(
        &self,
        graph: &Graph,
        options: &Options,
    ) -> Result<Option<Diagnostic>, Error> {
        const CODE: &str = "batch-interaction";
        let Some(first) = self.batch.first().filter(|_| !options.ignores(CODE)) else {
            return Ok(None);
        };
        let mut doubled = graph.clone();
        declare_multiple(&mut doubled, &self.batch, 2);
        let axes: Vec<_> = self.batch.iter().map(|axis| (axis.input, axis.axis)).collect();
        let is_error = self.is_rewritten() && options.verify == Verify::Require;
        Ok(batch_interaction(&doubled, &axes, &session::cpu(0)?).map(|detail| {
            let message = format!("items computed together differ from items computed alone: {detail}");
            let note = format!(
                "that is harmless if axis {} of {} is no batch, or if the model quantises a batch as a whole",
                first.axis,
                onnxsmith_graph::quote_name(&graph[first.input].name)
            );
            Diagnostic::new(if is_error { Severity::Error } else { Severity::Warning }, CODE, message).note(note)
        }))
    }
}

fn declare_multiple(graph: &mut Graph, axes: &[ChangedAxis], times: usize) {
    for axis in axes {
        let size = DeclaredSize::Fixed((axis.old as i64).saturating_mul(times as i64));
        declare_size(graph, axis.input, axis.axis, size);
    }
}
