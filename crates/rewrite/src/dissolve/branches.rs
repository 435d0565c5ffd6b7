//! If, as both branches and a choice between their results.

use onnxsmith_graph::ValueId;
use onnxsmith_ops::operators::{If, Reshape, Where};
use onnxsmith_ops::{Result, ensure};

use super::Dissolver;

impl Dissolver<'_, '_> {
    pub(super) fn branch(&mut self, branches: &If, condition: ValueId) -> Result<Vec<ValueId>> {
        if let Some((taken, _)) = branches.decided(self.b.fact(condition)) {
            return self.pass(taken, &[]);
        }
        let was_speculative = std::mem::replace(&mut self.is_speculative, true);
        let then = self.pass(branches.then_branch, &[])?;
        let otherwise = self.pass(branches.else_branch, &[])?;
        self.is_speculative = was_speculative;
        self.choose(condition, &then, &otherwise)
    }

    /// One list of values or the other, by a condition of one element.
    pub(super) fn choose(
        &mut self,
        mut condition: ValueId,
        then: &[ValueId],
        otherwise: &[ValueId],
    ) -> Result<Vec<ValueId>> {
        let mut chosen = Vec::new();
        for (&x, &y) in then.iter().zip(otherwise) {
            if x == y {
                chosen.push(x);
                continue;
            }
            let (first, second) = (self.b.fact(x), self.b.fact(y));
            ensure!(
                first.shape.is_some() && first.shape == second.shape,
                Unsupported,
                "it gives {first} or {second}, which are not tensors of one shape"
            );
            if self.b.fact(condition).rank()? > first.rank()? {
                let scalar = self.b.ints(&[]);
                condition = self.b.add(Reshape::default(), [condition, scalar])?;
            }
            chosen.push(self.select(condition, x, y)?);
        }
        Ok(chosen)
    }

    /// What is not chosen may be NaN: that is often what the condition is for.
    fn select(&mut self, condition: ValueId, x: ValueId, y: ValueId) -> Result<ValueId> {
        let is_float = self.b.fact(x).known_dtype()?.is_float();
        if is_float && !self.has_exact_where {
            return Ok(Where.by_position(self.b, &[condition, x, y].into())?[0]);
        }
        self.b.add(Where, [condition, x, y])
    }
}
