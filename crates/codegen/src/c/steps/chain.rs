//! Element-wise nodes of which each feeds the next, in one loop.

use onnxsmith_ops::Operand;
use onnxsmith_ops::operators::Arithmetic;
use onnxsmith_runtime::outline::{Chain, Link};

use super::super::formulas;
use super::super::lanes::activated;
use super::prelude::*;

pub(super) fn print(
    p: &mut Program,
    chain: &Chain,
    scope: &Scope,
    shape: &[usize],
) -> Option<View> {
    let fitting =
        |operand: &Operand| scope.floats(operand).filter(|view| view.broadcast(shape).is_some());
    let bind = |link: &Link<Operand>| match *link {
        Link::Activate(activation) => Some(Link::Activate(activation)),
        Link::Combine { function, ref other, is_left } => {
            Some(Link::Combine { function, other: fitting(other)?, is_left })
        }
    };
    let links: Vec<_> = chain.links.iter().map(bind).collect::<Option<_>>()?;
    Some(apply(p, fitting(&chain.first)?, &links, shape))
}

pub(super) fn then(function: Arithmetic, other: View) -> Link<View> {
    Link::Combine { function, other, is_left: true }
}

pub(super) fn apply(p: &mut Program, first: View, links: &[Link<View>], shape: &[usize]) -> View {
    let others = links.iter().filter_map(|link| match link {
        Link::Activate(_) => None,
        Link::Combine { other, .. } => Some(other.clone()),
    });
    p.map_lanes(shape, &[first].into_iter().chain(others).collect::<Vec<_>>(), |f, variables| {
        let (own, mut used) = (&variables[0], 0);
        for link in links {
            let next = match *link {
                Link::Activate(activation) => activated(activation, own),
                Link::Combine { function, is_left, .. } => {
                    used += 1;
                    let (a, b) =
                        if is_left { (own, &variables[used]) } else { (&variables[used], own) };
                    formulas::binary(f, function, [DType::F32; 2], a, b)
                }
            };
            if next != *own {
                code!(f, "{own} = {next};");
            }
        }
        own.clone()
    })
}
