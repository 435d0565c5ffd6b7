//! The trait that every operator implements.

use std::any::Any;
use std::fmt::Debug;
use std::ops::Range;

use onnxsmith_graph::ValueId;
use onnxsmith_kernels::Cpu;
use onnxsmith_tensor::Tensor;

use crate::fact::MOST_AXES;
use crate::reader::Reader;
use crate::{Builder, Dim, Fact, Operands, Result, ensure, fault};

/// The meaning of an operator, free of any opset.
///
/// Operands are always in the newest form: `read` turns an old attribute that later became an
/// input into a constant operand, and `write` turns it back.
pub trait Operator: Any + Debug + Send + Sync + Sized {
    /// Ways to compute the same with other operators, best first.
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[]
    }

    /// Reads a node that has the form which its opset's signature asks for. It must ask for, or
    /// expressly ignore, every attribute.
    fn read(node: &mut Reader) -> Result<Self>;

    /// Writes the operator at the builder's opset, or says why that opset cannot hold it.
    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>>;

    /// The type and shape of each output. It must refuse every shape that `eval` cannot take.
    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>>;

    /// Computes the outputs. `infer` has accepted these very inputs.
    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>>;

    /// The operands whose elements are only moved to the outputs, never computed with. Symbolic
    /// contents and ranges follow them.
    fn moved_operands(&self) -> Range<usize> {
        0..0
    }

    /// Whether the node may give way to its result when its inputs are constant.
    fn folds(&self) -> bool {
        true
    }

    /// The multiply-adds of a matrix product or a convolution.
    fn multiply_adds(&self, _inputs: &Operands<&Fact>, _output: &Fact) -> Result<Dim> {
        Ok(Dim::ZERO)
    }
}

/// One way to compute an operator with others. It fails if the Facts do not prove it right.
pub struct Expansion<O> {
    /// Completes "rewritten as …".
    pub name: &'static str,
    pub build: fn(&O, &mut Builder, &Operands<ValueId>) -> Result<Vec<ValueId>>,
}

/// What evaluation takes from outside the model.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cpu: &'a Cpu,
    /// Random operators give the same stream for the same seed.
    pub seed: u64,
    /// A node fails rather than make a larger tensor.
    pub most_tensor_bytes: usize,
}

/// One evaluation of one node.
pub struct Job<'a> {
    pub(crate) context: &'a Context<'a>,
    pub(crate) inputs: &'a Operands<&'a Fact>,
    pub(crate) outputs: &'a [Fact],
}

impl Job<'_> {
    /// The shape that `infer` gave an output.
    pub(crate) fn shape(&self, output: usize) -> Result<Vec<usize>> {
        let shape = self.outputs.get(output).and_then(Fact::fixed_shape);
        shape.ok_or_else(|| fault!(Operands, "the size of the output overflows"))
    }
}

/// An [`Operator`] of any type.
pub trait AnyOperator: Any + Debug + Send + Sync {
    fn expansion_names(&self) -> Vec<&'static str>;
    /// Writes the operator itself, or else the expansion of that number.
    fn build(
        &self,
        expansion: Option<usize>,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>>;
    fn output_facts(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>>;
    fn compute(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>>;
    fn moves(&self) -> Range<usize>;
    fn may_fold(&self) -> bool;
    fn count_multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim>;
}

impl<O: Operator> AnyOperator for O {
    fn expansion_names(&self) -> Vec<&'static str> {
        self.expansions().iter().map(|expansion| expansion.name).collect()
    }
    fn build(
        &self,
        expansion: Option<usize>,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        match expansion {
            Some(index) => (self.expansions()[index].build)(self, b, inputs),
            None => self.write(b, inputs),
        }
    }
    fn output_facts(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let outputs = self.infer(inputs)?;
        let rank = outputs.iter().filter_map(|fact| fact.rank().ok()).max().unwrap_or(0);
        ensure!(
            rank <= MOST_AXES,
            Unsupported,
            "the output has {rank} axes: the limit is {MOST_AXES}"
        );
        Ok(outputs)
    }
    fn compute(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        self.eval(inputs, job)
    }
    fn moves(&self) -> Range<usize> {
        self.moved_operands()
    }
    fn may_fold(&self) -> bool {
        self.folds()
    }
    fn count_multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        self.multiply_adds(inputs, output)
    }
}
