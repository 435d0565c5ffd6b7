//! The closed set of steps. Each family's file says how it is planned, bound and run.

mod attention;
mod block_quantized;
mod chain;
mod concat;
mod conv;
mod conv_transpose;
mod elementwise;
mod epilogue;
mod form;
mod group_norm;
mod integer;
mod linear;
mod matmul;
mod normalize;
mod pad;
mod pool;
mod quantized;
mod rearrange;
mod recurrent;
mod resize;
mod site;
mod window;

use onnxsmith_graph::ValueId;
use onnxsmith_kernels::Cpu;
use onnxsmith_ops::Facts;
use onnxsmith_rewrite::recognise::Found;
use onnxsmith_tensor::DType;
use smallvec::SmallVec;

use crate::job::Job;
use crate::view::View;
pub use attention::Attention;
use block_quantized::BlockProduct;
pub use chain::{Chain, Link};
use concat::Concat;
use conv::Conv;
use conv_transpose::ConvTranspose;
use elementwise::{Activate, Binary, PRelu, ScaleShift};
pub use epilogue::Epilogue;
use epilogue::grows;
pub use form::{Form, Integers, Product};
use group_norm::GroupNorm;
pub use integer::Input as IntegerInput;
pub(crate) use integer::IntegerProduct;
use linear::Linear;
use matmul::MatMul;
pub use normalize::{LayerNorm, Softmax};
use pad::Pad;
use pool::{Mean, Pool};
use quantized::QuantizeOverRange;
use rearrange::Rearrange;
use recurrent::Recurrent;
use resize::Resize;
pub(crate) use site::Site;

/// What a step does. All but `Eager` take or give single-precision floats.
pub(crate) enum Work {
    /// The node's own operator.
    Eager,
    Activate(Activate),
    Attention(Attention),
    Binary(Binary),
    BlockProduct(BlockProduct),
    Chain(Chain),
    Concat(Concat),
    Conv(Conv),
    ConvTranspose(ConvTranspose),
    GroupNorm(GroupNorm),
    IntegerProduct(IntegerProduct),
    LayerNorm(LayerNorm),
    Linear(Linear),
    MatMul(MatMul),
    Mean(Mean),
    Pad(Pad),
    Pool(Pool),
    PRelu(PRelu),
    QuantizeOverRange(QuantizeOverRange),
    Rearrange(Rearrange),
    Recurrent(Recurrent),
    Resize(Resize),
    ScaleShift(ScaleShift),
    Softmax(Softmax),
}

pub(crate) type Outputs = SmallVec<[View; 4]>;

/// Work that is bound to an instruction set.
pub(crate) trait Kernel: Send + Sync {
    /// The step's outputs, or `None` to leave these tensors to the nodes' own operators.
    fn run(&self, job: &Job) -> Option<Outputs>;
}

/// Finds work whose last node is the one at the site.
type Planner = fn(Site) -> Option<Found<Work>>;

/// The first that applies wins, so patterns come before single nodes.
const PLANNERS: &[Planner] = &[
    Attention::plan,
    Activate::plan_spelled_out,
    LayerNorm::plan_spelled_out,
    Softmax::plan_guarded,
    Activate::plan_swish,
    IntegerProduct::plan,
    IntegerProduct::plan_scaled,
    quantized::plan_rounding,
    Activate::plan,
    Binary::plan,
    BlockProduct::plan,
    Concat::plan,
    Conv::plan,
    ConvTranspose::plan,
    GroupNorm::plan,
    LayerNorm::plan,
    Linear::plan,
    MatMul::plan,
    Mean::plan,
    Pad::plan,
    Pool::plan,
    PRelu::plan,
    QuantizeOverRange::plan,
    Rearrange::plan,
    Recurrent::plan,
    Resize::plan,
    ScaleShift::plan,
    Softmax::plan,
];

impl Work {
    /// The ways to compute a node with a kernel, best first.
    pub(crate) fn candidates(site: Site) -> impl Iterator<Item = Found<Work>> {
        // Where's first operand is its condition, and Shape's result is no float.
        let Site { graph, facts, node, .. } = site;
        let ends = [graph[node].input(0), graph[node].output(0)];
        let has_floats =
            ends.into_iter().flatten().any(|value| facts[value].dtype == Some(DType::F32));
        PLANNERS.iter().filter(move |_| has_floats).filter_map(move |plan| plan(site))
    }

    /// Takes on the work of the sole reader of `value`, which gives `result`, in the store.
    pub(crate) fn absorb(
        &mut self,
        facts: &Facts,
        value: ValueId,
        reader: &Work,
        result: ValueId,
    ) -> Option<()> {
        self.epilogue()?.absorb(facts, value, reader, result)
    }

    /// Like `absorb`, for element-wise work.
    pub(crate) fn chain(
        &mut self,
        facts: &Facts,
        value: ValueId,
        reader: &Work,
        result: ValueId,
    ) -> Option<()> {
        *self = Work::Chain(
            Chain::joining(self, value, reader).filter(|_| !grows(facts, value, result))?,
        );
        Some(())
    }

    fn epilogue(&mut self) -> Option<&mut Epilogue> {
        match self {
            Work::Conv(Conv { epilogue, .. })
            | Work::BlockProduct(BlockProduct { epilogue, .. })
            | Work::Linear(Linear { epilogue, .. })
            | Work::IntegerProduct(IntegerProduct { epilogue, .. }) => Some(epilogue),
            _ => None,
        }
    }

    /// Packs the weights, if there are any.
    pub(crate) fn bind(&self, cpu: &Cpu) -> Option<Box<dyn Kernel>> {
        Some(match self {
            Work::Eager => return None,
            Work::Conv(work) => Box::new(work.pack(cpu)?),
            Work::Linear(work) => Box::new(work.pack(cpu)?),
            Work::ConvTranspose(work) => Box::new(work.pack(cpu)?),
            Work::IntegerProduct(work) => work.bind(cpu)?,
            Work::QuantizeOverRange(work) => Box::new(work.clone()),
            Work::Recurrent(work) => Box::new(work.pack(cpu)?),
            Work::GroupNorm(work) => Box::new(work.clone()),
            Work::Pad(work) => Box::new(work.clone()),
            Work::PRelu(work) => Box::new(work.clone()),
            Work::Activate(work) => Box::new(work.clone()),
            Work::Attention(work) => Box::new(work.clone()),
            Work::Binary(work) => Box::new(work.clone()),
            Work::BlockProduct(work) => Box::new(work.pack(cpu)?),
            Work::Chain(work) => Box::new(work.clone()),
            Work::Concat(work) => Box::new(work.clone()),
            Work::LayerNorm(work) => Box::new(work.clone()),
            Work::MatMul(work) => Box::new(work.clone()),
            Work::Mean(work) => Box::new(work.clone()),
            Work::Pool(work) => Box::new(work.clone()),
            Work::Rearrange(work) => Box::new(work.clone()),
            Work::Resize(work) => Box::new(work.clone()),
            Work::ScaleShift(work) => Box::new(work.clone()),
            Work::Softmax(work) => Box::new(work.clone()),
        })
    }
}

/// Whether a product over so many input channels is taken in bfloat16. Few do not repay rounding them.
fn rounds(cpu: &Cpu, inputs: usize) -> bool {
    cpu.rounds_factors() && inputs >= 32
}

/// What every family's file uses.
mod prelude {
    pub(super) use onnxsmith_graph::release;
    pub(super) use onnxsmith_kernels as kernels;
    pub(super) use onnxsmith_ops::{Operand, operators};
    pub(super) use onnxsmith_rewrite::recognise::{self, Found};
    pub(super) use smallvec::{SmallVec, smallvec};

    pub(super) use super::{Kernel, Outputs, Site, Work};
    pub(super) use crate::job::Job;
    pub(super) use crate::view::{Axes, View, joined};
}
