//! One node as a loop nest. An operator that is not listed here is expanded into those that are.

mod convolution;
mod elementwise;
mod indexing;
mod layout;
mod linear;
mod normalization;
mod ordering;
mod pool;
mod recurrent;
mod reduction;

use onnxsmith_ambient::limits::TENSOR_BYTES;
use onnxsmith_ops::{Call, Fact, Operands, Result, fault, operators as op};
use onnxsmith_tensor::DType;

pub(super) use convolution::{convolve, each_tap};
pub(super) use linear::{centred, multiply};

use super::program::Program;
use super::scalar::{c_type, is_half};
use super::view::View;

/// A node whose operands and results have fixed shapes. At least one result is not empty.
struct Job<'a> {
    inputs: &'a Operands<View>,
    facts: &'a Operands<&'a Fact>,
    /// The element type and the shape of each.
    outputs: &'a [(DType, Vec<usize>)],
}

impl Job<'_> {
    fn dtype(&self) -> DType {
        self.outputs[0].0
    }

    fn shape(&self) -> &[usize] {
        &self.outputs[0].1
    }

    fn operands(&self) -> Vec<View> {
        self.inputs.iter().cloned().collect()
    }
}

type Printer = fn(&Call, &mut Program, &Job) -> Result<Vec<View>>;

macro_rules! printers {
    ($($($operator:ident)|+ => $print:path,)*) => {
        fn printer(call: &Call) -> Option<Printer> {
            $($(if call.get::<op::$operator>().is_some() {
                return Some(|call, program, job| {
                    $print(call.get::<op::$operator>().expect("it was chosen for this"), program, job)
                });
            })+)*
            None
        }
    };
}

printers! {
    Unary => elementwise::unary,
    Binary => elementwise::binary,
    BitShift => elementwise::shift,
    Variadic => elementwise::variadic,
    Clip => elementwise::clip,
    PRelu => elementwise::prelu,
    Where => elementwise::select,
    Cast => elementwise::convert,
    BitCast => elementwise::reinterpret,
    QuantizeLinear => elementwise::quantize,
    DequantizeLinear => elementwise::dequantize,
    Identity | Reshape | Flatten | Squeeze | Unsqueeze => layout::reshape,
    Transpose => layout::transpose,
    Slice => layout::slice,
    Split => layout::split,
    Expand => layout::expand,
    Tile => layout::tile,
    Concat => layout::concat,
    Pad => layout::pad,
    Trilu => layout::triangle,
    Gather => indexing::gather,
    GatherElements => indexing::gather_elements,
    GatherND => indexing::gather_blocks,
    ScatterElements => indexing::scatter_elements,
    ScatterND => indexing::scatter_blocks,
    MaxUnpool => indexing::unpool,
    Reduce => reduction::reduce,
    GlobalPool => reduction::global_pool,
    CumSum => reduction::running_sum,
    CumProd => reduction::running_product,
    ArgExtreme => ordering::position,
    TopK => ordering::top,
    Softmax => normalization::softmax,
    LayerNormalization => normalization::layer,
    MatMul => linear::matmul,
    MatMulInteger => linear::matmul_integer,
    Gemm => linear::gemm,
    Conv => convolution::conv,
    ConvInteger => convolution::conv_integer,
    ConvTranspose => convolution::transposed,
    Pool => pool::pool,
    LpPool => pool::norm,
    GlobalLpPool => pool::global_norm,
    Recurrent => recurrent::layer,
}

/// Whether the node's results can be computed now and stored.
fn is_foldable(call: &Call, facts: &Operands<&Fact>) -> bool {
    let may_fold = call.operator.may_fold() || call.get::<op::DequantizeLinear>().is_some();
    may_fold && facts.iter().all(|fact| fact.tensor().is_some())
}

fn check_type(call: &Call, name: &str, fact: &Fact) -> Result<()> {
    let only_stores = call.get::<op::Cast>().is_some()
        || call.get::<op::BitCast>().is_some()
        || call.get::<op::Identity>().is_some();
    match fact.dtype {
        _ if fact.container.is_some() => {
            Err(fault!(Unsupported, "C has no form for {name} of {fact}"))
        }
        Some(dtype) if c_type(dtype).is_none() || is_half(dtype) && !only_stores => {
            Err(fault!(Unsupported, "C has no form for {name} of {dtype}"))
        }
        _ => Ok(()),
    }
}

/// What can be said against a node whose operands may not have fixed shapes.
pub(super) fn check(call: &Call, name: &str, facts: &Operands<&Fact>) -> Result<()> {
    let gives_sizes = call.get::<op::Shape>().is_some() || call.get::<op::Size>().is_some();
    if gives_sizes || is_foldable(call, facts) {
        return Ok(());
    }
    printer(call).ok_or_else(|| fault!(Unsupported, "C has no form for {name}"))?;
    facts.iter().try_for_each(|fact| check_type(call, name, fact))
}

pub(super) fn fixed(fact: &Fact) -> Result<(DType, Vec<usize>)> {
    let open = || fault!(Unsupported, "C needs fixed shapes, and here is {fact}");
    let (dtype, shape) = fact.dtype.zip(fact.fixed_shape()).ok_or_else(open)?;
    let len = shape.iter().try_fold(1usize, |len, &size| len.checked_mul(size.max(1)));
    match len.and_then(|len| dtype.byte_len(len)) {
        Some(bytes) if bytes <= TENSOR_BYTES.get() => Ok((dtype, shape)),
        None if dtype.bits().is_none() => Ok((dtype, shape)),
        _ => Err(fault!(Unsupported, "{fact} takes over {TENSOR_BYTES}")),
    }
}

/// Prints a node of the operator `name`, and gives all its results.
pub(super) fn print(
    program: &mut Program,
    call: &Call,
    name: &str,
    inputs: &Operands<View>,
) -> Result<Vec<View>> {
    let facts = inputs.map(View::fact);
    let facts = facts.map(|fact| fact);
    check(call, name, &facts)?;
    let results = call.operator.deduce(&facts)?;
    if let Some(known) = results.iter().map(|fact| Some(fact.tensor()?.clone().into())).collect() {
        return Ok(known);
    }
    let outputs = results.iter().map(fixed).collect::<Result<Vec<_>>>()?;
    let mut all = facts.iter().copied().chain(&results);
    let typed = all.try_for_each(|fact| check_type(call, name, fact));
    let Some(print) = printer(call).filter(|_| typed.is_ok()) else {
        return match is_foldable(call, &facts) {
            true if program.is_dry => Ok(Vec::new()),
            true => fold(call, &facts),
            false => typed.and(Err(fault!(Unsupported, "C has no form for {name}"))),
        };
    };
    if outputs.iter().all(|(_, shape)| shape.contains(&0)) {
        return Ok(outputs.iter().map(|(dtype, shape)| program.make(*dtype, shape)).collect());
    }
    print(call, program, &Job { inputs, facts: &facts, outputs: &outputs })
}

fn fold(call: &Call, facts: &Operands<&Fact>) -> Result<Vec<View>> {
    let tensors = Operands(facts.0.iter().map(|fact| (*fact)?.tensor().cloned()).collect());
    Ok(call.operator.fold(&tensors)?.into_iter().map(View::from).collect())
}

/// What every family's file uses.
mod prelude {
    pub(super) use onnxsmith_ops::{Result, fault, operators as op};
    pub(super) use onnxsmith_tensor::DType;

    pub(super) use super::super::program::Program;
    pub(super) use super::super::routine::{Array, Routine, code, offset, replaced, shifted};
    pub(super) use super::super::scalar::{cast, extremes, libm, real, type_of, wrapping_type};
    pub(super) use super::super::view::{View, channels_last, row_major};
    pub(super) use super::super::{formulas, steps};
    pub(super) use super::Job;
}
