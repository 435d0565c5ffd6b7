//! Element-wise nodes of which each feeds the next, in one pass over memory.

use onnxsmith_graph::ValueId;
use onnxsmith_kernels::{Activation, Cpu};
use onnxsmith_ops::operators::Arithmetic;

use super::elementwise::{Activate, Binary, laid_out};
use super::prelude::*;
use crate::walk::{VALUES_PER_TASK, Walk};

/// So many results stay in L1 from one link to the next.
const VALUES_PER_PASS: usize = 1024;
/// Every operand stays in memory until the chain runs.
const MOST_LINKS: usize = 16;

#[derive(Clone)]
pub struct Chain {
    pub first: Operand,
    pub links: Vec<Link<Operand>>,
}

#[derive(Clone)]
pub enum Link<Other> {
    Activate(Activation),
    /// `is_left` says where the result so far stands.
    Combine {
        function: Arithmetic,
        other: Other,
        is_left: bool,
    },
}

impl Chain {
    pub(super) fn of(work: &Work) -> Option<Chain> {
        match work {
            Work::Chain(chain) => Some(chain.clone()),
            Work::Activate(Activate { input: first, .. })
            | Work::Binary(Binary { operands: [first, _], .. }) => {
                Some(Chain { first: first.clone(), links: vec![Link::after(first, work)?] })
            }
            _ => None,
        }
    }

    /// The chain of `work`, which gives `value`, and of its `reader`.
    pub(crate) fn joining(work: &Work, value: ValueId, reader: &Work) -> Option<Chain> {
        let mut chain = Chain::of(work).filter(|chain| chain.links.len() < MOST_LINKS)?;
        let own = Operand::Value(value);
        match Link::after(&own, reader)? {
            Link::Combine { other, .. } if other == own => return None,
            link => chain.links.push(link),
        }
        Some(chain)
    }
}

impl Link<Operand> {
    fn after(own: &Operand, work: &Work) -> Option<Self> {
        match work {
            Work::Activate(work) => Some(Link::Activate(work.activation)),
            &Work::Binary(Binary { function, operands: [ref a, ref b] }) => {
                let (is_left, other) = (a == own, if a == own { b } else { a }.clone());
                Some(Link::Combine { function, other, is_left })
            }
            _ => None,
        }
    }

    fn other(&self) -> Option<&Operand> {
        match self {
            Link::Activate(_) => None,
            Link::Combine { other, .. } => Some(other),
        }
    }
}

impl Link<Walk<'_, 1>> {
    fn apply(&self, cpu: &Cpu, first: usize, out: &mut [f32]) {
        match self {
            Link::Activate(activation) => kernels::activate_in_place(cpu, *activation, out),
            Link::Combine { function, other, is_left } => match (function, is_left) {
                (Arithmetic::Add, _) => other.update(cpu, first, out, |own, x| own + x),
                (Arithmetic::Mul, _) => other.update(cpu, first, out, |own, x| own * x),
                (Arithmetic::Sub, true) => other.update(cpu, first, out, |own, x| own - x),
                (Arithmetic::Sub, false) => other.update(cpu, first, out, |own, x| x - own),
                (Arithmetic::Div, true) => other.update(cpu, first, out, |own, x| own / x),
                (Arithmetic::Div, false) => other.update(cpu, first, out, |own, x| x / own),
                (other, _) => unreachable!("{other:?} is not planned as a step"),
            },
        }
    }
}

impl Kernel for Chain {
    fn run(&self, job: &Job) -> Option<Outputs> {
        let operands = [&self.first].into_iter().chain(self.links.iter().filter_map(Link::other));
        let mut views: SmallVec<[View; MOST_LINKS + 1]> =
            operands.map(|it| job.input(it)).collect::<Option<_>>()?;
        let order = laid_out(job, &mut views)?;
        let mut walks = views.iter().map(|view| Walk::new([view]));
        let start = walks.next()?;
        let bind = |link: &Link<Operand>| match *link {
            Link::Activate(activation) => Some(Link::Activate(activation)),
            Link::Combine { function, is_left, .. } => {
                Some(Link::Combine { function, other: walks.next()?, is_left })
            }
        };
        let (links, cpu) =
            (self.links.iter().map(bind).collect::<Option<SmallVec<[_; MOST_LINKS]>>>()?, job.cpu);
        let output = job.make(&views[0].shape, |out| {
            cpu.for_each_chunk(out, VALUES_PER_TASK, |task, out| {
                let firsts = (task * VALUES_PER_TASK..).step_by(VALUES_PER_PASS);
                for (first, out) in firsts.zip(out.chunks_mut(VALUES_PER_PASS)) {
                    start.update(cpu, first, out, |_, x| x);
                    links.iter().for_each(|link| link.apply(cpu, first, out));
                }
            });
        });
        Some(smallvec![output.unpermuted(&order)])
    }
}
