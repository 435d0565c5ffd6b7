//! Activations and arithmetic. Their results keep the layout of their inputs.

use onnxsmith_kernels::Activation;
use onnxsmith_ops::operators::{Arithmetic, Broadcast, Unary};
use onnxsmith_tensor::Tensor;

use super::prelude::*;
use super::{Chain, Link};
use crate::walk::zip;

#[derive(Clone)]
pub(crate) struct Activate {
    pub(super) input: Operand,
    pub(super) activation: Activation,
}

impl Activate {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let bound = |index: usize, default: f32| match site.operand(index) {
            Some(_) => {
                site.weights(index)?.to_vec::<f32>().ok()?.pop().filter(|bound| !bound.is_nan())
            }
            None => Some(default),
        };
        let activation = match site.call.get::<operators::Clip>() {
            Some(_) => Activation::Clamp { min: bound(1, f32::MIN)?, max: bound(2, f32::MAX)? },
            None => activation(*site.call.get()?)?,
        };
        site.alone(Work::Activate(Activate { input: site.operand(0)?, activation }))
    }

    /// `x * Sigmoid(x)`
    pub(super) fn plan_swish(site: Site) -> Option<Found<Work>> {
        site.call.get::<operators::Binary>().filter(|&&it| it == operators::Binary::MUL)?;
        let [a, b] = [site.call.value(0)?, site.call.value(1)?];
        [(a, b), (b, a)].into_iter().find_map(|(x, gate)| {
            let (node, _) = site.sole_source(gate)?;
            (site.graph[node].is("Sigmoid") && site.graph[node].input(0) == Some(x))
                .then_some(())?;
            let swish = Activate { input: site.operand_for(x), activation: Activation::Swish };
            Some(Found { operator: Work::Activate(swish), nodes: vec![node, site.node] })
        })
    }

    pub(super) fn plan_spelled_out(site: Site) -> Option<Found<Work>> {
        site.call.get::<operators::Binary>()?;
        let Found { operator: gelu, nodes } =
            recognise::Gelu::ending_at(site.graph, site.facts, site.node)?;
        let activation = activation(Unary::Gelu { tanh: gelu.tanh })?;
        Some(Found {
            operator: Work::Activate(Activate { input: site.operand_for(gelu.input), activation }),
            nodes,
        })
    }
}

fn activation(function: Unary) -> Option<Activation> {
    Some(match function {
        Unary::Relu => Activation::Relu,
        Unary::LeakyRelu { alpha } => Activation::LeakyRelu { alpha },
        Unary::HardSigmoid { alpha, beta } => Activation::HardSigmoid { alpha, beta },
        Unary::HardSwish => Activation::HardSwish,
        Unary::Sigmoid => Activation::Sigmoid,
        Unary::Swish { alpha: 1.0 } => Activation::Swish,
        Unary::Tanh => Activation::Tanh,
        Unary::Erf => Activation::Erf,
        Unary::Exp => Activation::Exp,
        Unary::Gelu { tanh: false } => Activation::Gelu,
        Unary::Gelu { tanh: true } => Activation::GeluTanh,
        _ => return None,
    })
}

impl Kernel for Activate {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let input = job.input(&self.input)?.broadcast(job.shape()?)?;
        let order = input.order();
        let input = job.dense(input.permuted(&order));
        let output = job.make(&input.shape, |out| {
            kernels::activate(job.cpu, self.activation, input.values(), out)
        });
        Some(smallvec![output.unpermuted(&order)])
    }
}

/// The four basic operations, with broadcasting.
#[derive(Clone)]
pub(crate) struct Binary {
    pub(super) function: Arithmetic,
    pub(super) operands: [Operand; 2],
}

impl Binary {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        use Arithmetic::{Add, Div, Mul, Sub};
        let &operators::Binary {
            function: function @ (Add | Sub | Mul | Div),
            broadcast: Broadcast::Numpy | Broadcast::Off,
        } = site.call.get()?
        else {
            return None;
        };
        site.alone(Work::Binary(Binary {
            function,
            operands: [site.operand(0)?, site.operand(1)?],
        }))
    }
}

impl Kernel for Binary {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let [a, b] = self.operands.each_ref().map(|operand| job.input(operand));
        Some(smallvec![combine(job, self.function, a?, b?)?])
    }
}

#[derive(Clone)]
pub(crate) struct PRelu {
    operands: [Operand; 2],
}

impl PRelu {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        site.call.get::<operators::PRelu>().filter(|it| !it.per_channel)?;
        site.alone(Work::PRelu(PRelu { operands: [site.operand(0)?, site.operand(1)?] }))
    }
}

impl Kernel for PRelu {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let [x, slope] = self.operands.each_ref().map(|operand| job.input(operand));
        Some(smallvec![combine_by(job, x?, slope?, |x, slope| if x < 0.0 {
            x * slope
        } else {
            x
        })?])
    }
}

fn combine(job: &Job, function: Arithmetic, a: View, b: View) -> Option<View> {
    match function {
        Arithmetic::Add => combine_by(job, a, b, |a, b| a + b),
        Arithmetic::Sub => combine_by(job, a, b, |a, b| a - b),
        Arithmetic::Mul => combine_by(job, a, b, |a, b| a * b),
        Arithmetic::Div => combine_by(job, a, b, |a, b| a / b),
        other => unreachable!("{other:?} is not planned as a step"),
    }
}

/// The result has the shape of the step's output.
fn combine_by(
    job: &Job,
    a: View,
    b: View,
    function: impl Fn(f32, f32) -> f32 + Sync,
) -> Option<View> {
    let mut views = [a, b];
    let order = laid_out(job, &mut views)?;
    let output = job.make(&views[0].shape, |out| zip(job.cpu, views.each_ref(), out, function));
    Some(output.unpermuted(&order))
}

/// Stretches views to the step's output, and permutes them like the first that has its shape.
/// Returns that order.
pub(super) fn laid_out(job: &Job, views: &mut [View]) -> Option<Axes> {
    let shape = job.shape()?;
    let whole = views.iter().find(|view| *view.shape == *shape);
    let order = whole.map_or_else(|| (0..shape.len()).collect(), View::order);
    for view in views {
        let stretched = view.broadcast(shape)?.permuted(&order);
        // A blocked transposition is faster than reading across a whole operand's layout.
        let is_crosswise = *view.shape == *shape && stretched.strides.last() > Some(&1);
        *view = if is_crosswise { job.dense(stretched) } else { stretched };
    }
    Some(order)
}

/// `x * scale + shift` along axis 1: batch normalisation with constant statistics.
#[derive(Clone)]
pub(crate) struct ScaleShift {
    input: Operand,
    pub(super) scale: View,
    pub(super) shift: View,
}

impl ScaleShift {
    pub(super) fn plan(site: Site) -> Option<Found<Work>> {
        let &operators::BatchNormalization { epsilon, per_activation: false, training: None } =
            site.call.get()?
        else {
            return None;
        };
        let [gain, bias, mean, variance] =
            [1, 2, 3, 4].map(|index| site.weights(index)?.to_vec::<f64>().ok());
        let (mut scale, mut shift) = (Vec::new(), Vec::new());
        for (((gain, bias), mean), variance) in
            gain?.into_iter().zip(bias?).zip(mean?).zip(variance?)
        {
            let factor = gain / (variance + f64::from(epsilon)).sqrt();
            scale.push(factor as f32);
            shift.push((bias - mean * factor) as f32);
        }
        // An infinite factor does not distribute over `x - mean`.
        let input =
            site.operand(0).filter(|_| scale.iter().chain(&shift).all(|x| x.is_finite()))?;
        site.alone(Work::ScaleShift(ScaleShift {
            input,
            scale: Tensor::vector(scale).into(),
            shift: Tensor::vector(shift).into(),
        }))
    }

    /// For an input of this rank.
    pub(super) fn chain(&self, rank: usize) -> Option<Chain> {
        let mut shape = vec![1; rank.saturating_sub(1)];
        *shape.first_mut()? = self.scale.len();
        let link = |function, list: &View| {
            let other = Operand::Constant(Tensor::new(&shape, list.values().to_vec()).ok()?);
            Some(Link::Combine { function, other, is_left: true })
        };
        let links = vec![link(Arithmetic::Mul, &self.scale)?, link(Arithmetic::Add, &self.shift)?];
        Some(Chain { first: self.input.clone(), links })
    }
}

impl Kernel for ScaleShift {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let input = job.input(&self.input)?;
        let mut shape: Axes = smallvec![1; input.rank().saturating_sub(1)];
        *shape.first_mut()? = self.scale.len();
        let [scale, shift] = [&self.scale, &self.shift].map(|list| list.reshaped(&shape));
        let scaled = combine(job, Arithmetic::Mul, input, scale?)?;
        Some(smallvec![combine(job, Arithmetic::Add, scaled, shift?)?])
    }
}
