//! One step of Adagrad, Adam or Momentum.
//!
//! The inputs are the rate, the number of the step, and then all parameters, all their gradients and
//! all their states of each kind. The outputs are the new parameters and the new states.

use crate::derive;
use crate::operators::prelude::*;
use crate::operators::steps::scaled;
use crate::operators::{Binary, Unary, Where};

#[derive(Clone, Copy, Debug)]
pub struct Optimizer {
    method: Method,
    /// This multiple of a parameter is added to its gradient.
    norm_coefficient: f64,
    parameters: usize,
}

#[derive(Clone, Copy, Debug)]
enum Method {
    Adagrad { decay: f64, epsilon: f64 },
    Adam { alpha: f64, beta: f64, epsilon: f64, shrinkage: f64 },
    Momentum { alpha: f64, beta: f64, nesterov: bool },
}

/// The scalars of one step, in one element type.
#[derive(Clone, Copy)]
struct Schedule {
    rate: ValueId,
    /// Momentum's weight for the gradient.
    gradient_weight: Option<ValueId>,
}

/// `factor * value + other`.
fn scaled_sum(b: &mut Builder, factor: f64, value: ValueId, other: ValueId) -> Result<ValueId> {
    let product = scaled(b, value, factor)?;
    b.add(Binary::ADD, [product, other])
}

/// `value / (sqrt(squares) + epsilon)`.
fn over_root(b: &mut Builder, value: ValueId, squares: ValueId, epsilon: f64) -> Result<ValueId> {
    let root = b.add(Unary::Sqrt, [squares])?;
    let divisor = b.with_scalar(Binary::ADD, root, epsilon)?;
    b.add(Binary::DIV, [value, divisor])
}

/// `1 - base ** step`.
fn bias(b: &mut Builder, base: f64, step: ValueId) -> Result<ValueId> {
    let (one, base) = (b.scalar(1, step)?, b.scalar(base, step)?);
    let power = b.add(Binary::POW, [base, step])?;
    b.add(Binary::SUB, [one, power])
}

/// The value, or 1 at the first step.
fn after_first(b: &mut Builder, step: ValueId, value: ValueId) -> Result<ValueId> {
    let (is_later, one) = (b.with_scalar(Binary::GREATER, step, 0)?, b.scalar(1, step)?);
    b.add(Where, [is_later, value, one])
}

impl Method {
    fn state_count(self) -> usize {
        if matches!(self, Method::Adam { .. }) { 2 } else { 1 }
    }

    fn schedule(
        self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
        dtype: DType,
    ) -> Result<Schedule> {
        let (mut rate, step) = (b.cast(inputs[0], dtype)?, b.cast(inputs[1], dtype)?);
        let mut gradient_weight = None;
        match self {
            Method::Adagrad { decay, .. } => {
                let one = b.scalar(1, step)?;
                let divisor = scaled_sum(b, decay, step, one)?;
                rate = b.add(Binary::DIV, [rate, divisor])?;
            }
            Method::Adam { alpha, beta, .. } => {
                let (of_mean, of_squares) = (bias(b, alpha, step)?, bias(b, beta, step)?);
                let root = b.add(Unary::Sqrt, [of_squares])?;
                let correction = b.add(Binary::DIV, [root, of_mean])?;
                let correction = after_first(b, step, correction)?;
                rate = b.add(Binary::MUL, [rate, correction])?;
            }
            Method::Momentum { beta, .. } => {
                let beta = b.scalar(beta, step)?;
                gradient_weight = Some(after_first(b, step, beta)?);
            }
        }
        Ok(Schedule { rate, gradient_weight })
    }

    /// Updates the states, and returns the direction against which the parameter moves.
    fn direction(
        self,
        b: &mut Builder,
        schedule: Schedule,
        gradient: ValueId,
        states: &mut [ValueId],
    ) -> Result<ValueId> {
        match self {
            Method::Adagrad { epsilon, .. } => {
                let square = b.add(Binary::MUL, [gradient, gradient])?;
                states[0] = b.add(Binary::ADD, [states[0], square])?;
                over_root(b, gradient, states[0], epsilon)
            }
            Method::Adam { alpha, beta, epsilon, .. } => {
                let square = b.add(Binary::MUL, [gradient, gradient])?;
                for (state, (kept, news)) in
                    states.iter_mut().zip([(alpha, gradient), (beta, square)])
                {
                    let news = scaled(b, news, 1.0 - kept)?;
                    *state = scaled_sum(b, kept, *state, news)?;
                }
                over_root(b, states[0], states[1], epsilon)
            }
            Method::Momentum { alpha, nesterov, .. } => {
                let weigh = |weight| b.add(Binary::MUL, [weight, gradient]);
                let news = schedule.gradient_weight.map_or(Ok(gradient), weigh)?;
                states[0] = scaled_sum(b, alpha, states[0], news)?;
                if nesterov { scaled_sum(b, alpha, states[0], gradient) } else { Ok(states[0]) }
            }
        }
    }
}

impl Optimizer {
    /// The positions of a parameter, its gradient and its states among the inputs.
    fn positions(&self, parameter: usize) -> impl Iterator<Item = usize> {
        (2 + parameter..).step_by(self.parameters).take(2 + self.method.state_count())
    }

    fn as_arithmetic(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let mut kinds = vec![Vec::new(); 1 + self.method.state_count()];
        let mut last_schedule = None;
        for parameter in 0..self.parameters {
            let mut own: Vec<_> = self.positions(parameter).map(|index| inputs[index]).collect();
            let (x, dtype) = (own[0], b.fact(own[0]).known_dtype()?);
            let schedule = match last_schedule {
                Some((made_for, schedule)) if made_for == dtype => schedule,
                _ => self.method.schedule(b, inputs, dtype)?,
            };
            last_schedule = Some((dtype, schedule));
            let gradient = scaled_sum(b, self.norm_coefficient, x, own[1])?;
            let direction = self.method.direction(b, schedule, gradient, &mut own[2..])?;
            let change = b.add(Binary::MUL, [schedule.rate, direction])?;
            own[1] = b.add(Binary::SUB, [x, change])?;
            if let Method::Adam { shrinkage, .. } = self.method {
                own[1] = scaled(b, own[1], 1.0 - shrinkage)?;
            }
            kinds.iter_mut().zip(&own[1..]).for_each(|(kind, &value)| kind.push(value));
        }
        Ok(kinds.concat())
    }
}

impl Operator for Optimizer {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "the arithmetic of an optimizer's step", build: Self::as_arithmetic }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let number = |name, default: f32| f64::from(node.float(name).unwrap_or(default));
        let (alpha, beta, epsilon) =
            (number("alpha", 0.9), number("beta", 0.999), number("epsilon", 1e-6));
        let method = match node.op_type() {
            "Adagrad" => Method::Adagrad { decay: number("decay_factor", 0.0), epsilon },
            "Adam" => Method::Adam {
                alpha,
                beta,
                epsilon,
                shrinkage: number("norm_coefficient_post", 0.0),
            },
            _ => {
                let nesterov = node.choice("mode", &[("standard", false), ("nesterov", true)])?;
                Method::Momentum { alpha, beta, nesterov }
            }
        };
        let (tensors, each) = (&node.operands.0[2..], 2 + method.state_count());
        let parameters = tensors.len() / each;
        ensure!(
            tensors.len().is_multiple_of(each)
                && tensors.iter().all(Option::is_some)
                && node.node.outputs.len() == parameters * (each - 1),
            Form,
            "besides the rate and the step, {} needs {each} inputs and {} outputs for each parameter",
            node.op_type(),
            each - 1
        );
        Ok(Optimizer { method, norm_coefficient: number("norm_coefficient", 0.0), parameters })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        check_single(inputs, 0..2)?;
        for parameter in 0..self.parameters {
            let mut types = self.positions(parameter).filter_map(|index| inputs[index].dtype);
            let first = types.next();
            let agree = types.all(|dtype| Some(dtype) == first);
            ensure!(
                agree,
                Unsupported,
                "a parameter, its gradient and its states must be of one type"
            );
        }
        derive::infer(self, inputs)
    }
}
