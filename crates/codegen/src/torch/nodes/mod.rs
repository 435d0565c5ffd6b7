//! One node as Python. An operator that is not listed here is expanded into those that are.

mod containers;
mod conversion;
pub(super) mod convolution;
mod elementwise;
mod image;
mod indexing;
mod layout;
mod linear;
pub(super) mod normalization;
mod pool;
pub(super) mod recurrent;
mod reduction;
mod source;

use onnxsmith_graph::Node;
use onnxsmith_ops::{Call, Container, Fact, Fault, Operands, Result, fault, operators as op};
use onnxsmith_tensor::DType;

use super::literal::torch_type;
use super::script::{Kind, Script};
use super::term::{Term, Value};

pub(super) struct Job<'a> {
    pub(super) script: &'a Script,
    pub(super) node: &'a Node,
    pub(super) inputs: Operands<Value>,
    pub(super) outputs: &'a [Fact],
}

impl Job<'_> {
    pub(super) fn fact(&self, operand: usize) -> &Fact {
        &self.inputs[operand].fact
    }

    fn facts(&self) -> Operands<&Fact> {
        self.inputs.map(|value| &value.fact)
    }

    fn dtype(&self, operand: usize) -> Result<DType> {
        self.fact(operand).known_dtype()
    }

    fn result_type(&self) -> Result<DType> {
        self.outputs[0].known_dtype()
    }

    pub(super) fn tensor(&self, operand: usize) -> Result<String> {
        self.script.tensor(&self.inputs[operand])
    }

    fn list(&self, operand: usize) -> Result<String> {
        self.script.list(&self.inputs[operand])
    }

    fn items(&self, operand: usize) -> Result<Option<Vec<String>>> {
        self.script.items(&self.inputs[operand])
    }

    pub(super) fn number(&self, operand: usize) -> Result<String> {
        self.script.number(&self.inputs[operand])
    }

    /// An optional operand, as `read` gives it, or else the default.
    fn or(
        &self,
        operand: usize,
        default: &str,
        read: fn(&Self, usize) -> Result<String>,
    ) -> Result<String> {
        self.inputs.get(operand).map_or(Ok(default.to_owned()), |_| read(self, operand))
    }

    /// An optional tensor as a keyword argument, after a comma.
    fn named(&self, name: &str, operand: usize) -> Result<String> {
        Ok(super::literal::unless("None", name, self.or(operand, "None", Self::tensor)?))
    }

    fn set(&self, expression: String) -> String {
        self.script.set("x", expression)
    }

    pub(super) fn give(&self, expression: String) -> Result<Vec<Term>> {
        self.give_all(1, expression)
    }

    fn give_all(&self, count: usize, expression: String) -> Result<Vec<Term>> {
        Ok(self
            .script
            .set_all(Kind::Pure, "x", count, expression)
            .into_iter()
            .map(Term::Code)
            .collect())
    }

    /// The result is the first operand.
    fn pass_on(&self) -> Result<Vec<Term>> {
        Ok(vec![self.inputs[0].term.clone()])
    }

    /// `how` completes "PyTorch has no form for Conv …".
    fn lacks(&self, how: &str) -> Fault {
        fault!(Unsupported, "PyTorch has no form for {} {how}", self.node.op_type)
    }

    fn require(&self, holds: bool, how: &str) -> Result<()> {
        holds.then_some(()).ok_or_else(|| self.lacks(how))
    }

    fn require_floats(&self) -> Result<()> {
        self.require(self.dtype(0)?.is_float(), "of integers")
    }

    fn all_facts(&self) -> impl Iterator<Item = &Fact> {
        self.inputs.iter().map(|value| &value.fact).chain(self.outputs)
    }

    pub(super) fn check_types(&self) -> Result<()> {
        self.all_facts().try_for_each(check_type)
    }
}

pub(super) fn check_type(fact: &Fact) -> Result<()> {
    match fact.container.as_deref() {
        Some(Container::Sequence { element, .. } | Container::Optional(element)) => {
            check_type(element)
        }
        Some(Container::Map { .. }) => Err(fault!(Unsupported, "PyTorch has no form for a map")),
        None => fact.dtype.map(torch_type).transpose().map(drop),
    }
}

/// PyTorch stores these, and has few kernels for them.
fn is_bare(dtype: DType) -> bool {
    matches!(dtype, DType::U16 | DType::U32 | DType::U64)
}

type Printer = fn(&Call, &Job) -> Result<Vec<Term>>;

macro_rules! printers {
    ($name:ident: $($operator:ident => $print:path,)*) => {
        fn $name(call: &Call) -> Option<Printer> {
            $(if call.get::<op::$operator>().is_some() {
                return Some(|call, job| $print(call.get::<op::$operator>().expect("it was chosen for this"), job));
            })*
            None
        }
    };
}

printers! {
    printer_for_any_type:
    Unary => elementwise::unary,
    Binary => elementwise::binary,
    BitShift => elementwise::shift,
    Variadic => elementwise::variadic,
    Cast => conversion::cast,
    BitCast => conversion::reinterpret,
    QuantizeLinear => conversion::quantize,
    DequantizeLinear => conversion::dequantize,
    Identity => layout::identity,
    Shape => layout::shape,
    Size => layout::size,
    Reshape => layout::reshape,
    Flatten => layout::flatten,
    Squeeze => layout::squeeze,
    Unsqueeze => layout::unsqueeze,
    Transpose => layout::transpose,
    Expand => layout::expand,
    Concat => layout::concat,
    Split => layout::split,
    ConstantOfShape => source::filled,
}

printers! {
    printer:
    Clip => elementwise::clip,
    PRelu => elementwise::prelu,
    Where => elementwise::select,
    DynamicQuantizeLinear => conversion::quantize_dynamically,
    Tile => layout::tile,
    Pad => layout::pad,
    Trilu => layout::triangle,
    Slice => indexing::slice,
    Gather => indexing::gather,
    GatherElements => indexing::gather_elements,
    GatherND => indexing::gather_blocks,
    ScatterElements => indexing::scatter_elements,
    ScatterND => indexing::scatter_blocks,
    NonZero => indexing::non_zero,
    Compress => indexing::compress,
    Unique => indexing::unique,
    Reduce => reduction::reduce,
    ArgExtreme => reduction::position,
    TopK => reduction::top,
    CumSum => reduction::running_sum,
    CumProd => reduction::running_product,
    Softmax => normalization::softmax,
    LogSoftmax => normalization::log_softmax,
    BatchNormalization => normalization::batch,
    InstanceNormalization => normalization::instance,
    GroupNormalization => normalization::group,
    LayerNormalization => normalization::layer,
    RmsNormalization => normalization::root_mean_square,
    MatMul => linear::matmul,
    MatMulInteger => linear::matmul_integer,
    Gemm => linear::gemm,
    Einsum => linear::einsum,
    Det => linear::determinant,
    Attention => linear::attention,
    Conv => convolution::conv,
    ConvTranspose => convolution::transposed,
    Pool => pool::pool,
    GlobalPool => pool::global,
    MaxUnpool => pool::unpool,
    Resize => image::resize,
    GridSample => image::grid_sample,
    NonMaxSuppression => image::suppress,
    Recurrent => recurrent::layer,
    Range => source::range,
    Random => source::random,
    Multinomial => source::multinomial,
    SequenceEmpty => containers::empty,
    SequenceConstruct => containers::construct,
    SequenceLength => containers::length,
    SequenceAt => containers::item,
    SequenceInsert => containers::insert,
    SequenceErase => containers::erase,
    SplitToSequence => containers::split,
    ConcatFromSequence => containers::join,
    Optional => containers::optional,
    OptionalHasElement => containers::has_element,
    OptionalGetElement => layout::identity,
}

/// Whether the node's results can be computed now and stored, at no loss of a gradient.
pub(super) fn is_foldable(call: &Call, job: &Job) -> bool {
    let may_fold = call.operator.may_fold() || call.get::<op::DequantizeLinear>().is_some();
    let is_opaque = job.check_types().is_err()
        || job.inputs.iter().all(|it| it.fact.dtype.is_some_and(|it| !it.is_float()));
    may_fold && is_opaque && job.inputs.iter().all(|value| value.fact.tensor().is_some())
}

pub(super) fn print(call: &Call, job: &Job) -> Result<Vec<Term>> {
    let bare = job.all_facts().find_map(|fact| fact.dtype.filter(|&dtype| is_bare(dtype)));
    let print = match (printer_for_any_type(call), printer(call), bare) {
        (Some(print), ..) | (_, Some(print), None) => print,
        (_, Some(_), Some(dtype)) => return Err(job.lacks(&format!("of {dtype}"))),
        _ => return Err(fault!(Unsupported, "PyTorch has no form for {}", job.node.op_type)),
    };
    job.check_types()?;
    print(call, job)
}

/// What every family's file uses.
mod prelude {
    pub(super) use onnxsmith_ops::{Dim, Fact, Operands, Result, operators as op};
    pub(super) use onnxsmith_tensor::DType;

    pub(super) use super::super::literal::*;
    pub(super) use super::super::term::Term;
    pub(super) use super::Job;

    pub(super) type Terms = Result<Vec<Term>>;
}
