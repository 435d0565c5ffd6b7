//! The trait that every operator implements.

use std::any::Any;
use std::fmt::Debug;
use std::ops::Range;

use onnxsmith_graph::{BodyId, ValueId};
use onnxsmith_kernels::Cpu;
use onnxsmith_tensor::{Datum, Tensor};

use crate::fact::MOST_AXES;
use crate::reader::Reader;
use crate::{Builder, Dim, Fact, Operands, Result, derive, ensure, fault};

/// The meaning of an operator, free of any opset.
///
/// Operands are always in the newest form: `read` turns an old attribute that later became an
/// input into a constant operand, and `write` turns it back.
pub trait Operator: Any + Debug + Send + Sync + Sized {
    /// Whether it has subgraphs, or takes or gives other data than tensors.
    const ON_DATA: bool = false;

    /// Ways to compute the same with other operators, best first.
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[]
    }

    /// Reads a node that has the form which its opset's signature asks for. It must ask for, or
    /// expressly ignore, every attribute.
    fn read(node: &mut Reader) -> Result<Self>;

    /// Writes the operator at the builder's opset, or says why that opset cannot hold it.
    /// Only an operator outside the default domain, or one that ONNX removed, has no such form.
    fn write(&self, _b: &mut Builder, _inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        Err(fault!(Unsupported, "it is no operator of the default domain"))
    }

    /// The type and shape of each output. It must refuse every shape that `eval` cannot take.
    /// By default they are those of the first expansion that applies.
    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        derive::infer(self, inputs)
    }

    /// Computes the outputs. `infer` has accepted these very inputs.
    /// By default the first expansion that applies is run.
    fn eval(&self, _inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        derive::eval(self, job.inputs, job.context)
    }

    /// Takes the place of `infer` for an operator that has subgraphs.
    fn infer_with(
        &self,
        inputs: &Operands<&Fact>,
        _bodies: &mut dyn BodyFacts,
    ) -> Result<Vec<Fact>> {
        self.infer(inputs)
    }

    /// Takes the place of `eval` if `ON_DATA` is set. It must check its operands itself.
    fn eval_data(&self, _inputs: &Operands<Datum>, _scope: &mut dyn Scope) -> Result<Vec<Datum>> {
        Err(fault!(Unsupported, "it takes only tensors"))
    }

    /// The operands whose elements are only moved to the outputs, never computed with. Symbolic
    /// contents and ranges follow them.
    fn moved_operands(&self) -> Range<usize> {
        0..0
    }

    /// Whether the node may give way to its result when its inputs are constant.
    fn folds(&self) -> bool {
        !Self::ON_DATA
    }

    /// The corner that the node is in, if ONNX Runtime departs from the standard there, or the
    /// standard leaves the result open. It completes "runtimes disagree on …".
    /// It is asked of invalid nodes too.
    fn dispute(&self, _inputs: &Operands<&Fact>) -> Option<&'static str> {
        None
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

/// Infers the subgraphs of a node.
pub trait BodyFacts {
    /// The Facts of a subgraph's outputs, for these of its inputs.
    ///
    /// The subgraph keeps the Facts of the last call, so those inputs must cover every pass.
    fn infer(&mut self, body: BodyId, inputs: Vec<Fact>) -> Result<Vec<Fact>>;

    /// What a subgraph declares of one of its inputs.
    fn declared(&self, body: BodyId, input: usize) -> Fact;
}

/// Runs the subgraphs of a node.
pub trait Scope {
    fn context(&self) -> Context<'_>;

    /// One pass through a subgraph.
    fn run(&mut self, body: BodyId, inputs: Vec<Datum>) -> Result<Vec<Datum>>;

    /// What a subgraph declares of one of its inputs.
    fn declared(&self, body: BodyId, input: usize) -> Fact;

    /// What a subgraph would give for such inputs, where there is no pass to show it.
    fn predict(&mut self, body: BodyId, inputs: Vec<Fact>) -> Result<Vec<Fact>>;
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
    fn output_facts_with(
        &self,
        inputs: &Operands<&Fact>,
        bodies: &mut dyn BodyFacts,
    ) -> Result<Vec<Fact>>;
    fn is_on_data(&self) -> bool;
    fn compute_data(&self, inputs: &Operands<Datum>, scope: &mut dyn Scope) -> Result<Vec<Datum>>;
    fn moves(&self) -> Range<usize>;
    fn may_fold(&self) -> bool;
    fn disputed(&self, inputs: &Operands<&Fact>) -> Option<&'static str>;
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
        within_limits(self.infer(inputs)?)
    }
    fn output_facts_with(
        &self,
        inputs: &Operands<&Fact>,
        bodies: &mut dyn BodyFacts,
    ) -> Result<Vec<Fact>> {
        within_limits(self.infer_with(inputs, bodies)?)
    }
    fn is_on_data(&self) -> bool {
        O::ON_DATA
    }
    fn compute_data(&self, inputs: &Operands<Datum>, scope: &mut dyn Scope) -> Result<Vec<Datum>> {
        self.eval_data(inputs, scope)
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
    fn disputed(&self, inputs: &Operands<&Fact>) -> Option<&'static str> {
        self.dispute(inputs)
    }
    fn count_multiply_adds(&self, inputs: &Operands<&Fact>, output: &Fact) -> Result<Dim> {
        self.multiply_adds(inputs, output)
    }
}

fn within_limits(outputs: Vec<Fact>) -> Result<Vec<Fact>> {
    let rank = outputs.iter().filter_map(|fact| fact.rank().ok()).max().unwrap_or(0);
    ensure!(rank <= MOST_AXES, Unsupported, "the output has {rank} axes: the limit is {MOST_AXES}");
    Ok(outputs)
}
