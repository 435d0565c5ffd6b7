use onnxsmith_graph::ValueId;
use onnxsmith_ops::operators::{Arithmetic, Binary, Cast, Reshape, Unary};
use onnxsmith_ops::{Builder, Result};
use onnxsmith_tensor::DType;

use crate::{Edit, Finding, FixKind, Rule, Scope, Site};

pub(super) static RULE: Rule = Rule {
    name: "untruncated-integer",
    scope: Scope::Profile,
    manual: "\
The toolchain holds integers as floats, so a Cast to an integer type and a Div of integers keep their
fraction.

The fix drops the fraction with Floor. For a Cast that is exact. For a Div it assumes, as the toolchain
does, that the integers are below 2^24.",
    elsewhere: &[],
    find,
};

fn find(site: &Site) -> Option<Finding> {
    let call = site.valid_call()?;
    let to = site.reading.outputs.first()?.dtype.filter(|to| to.is_integer())?;
    let finding = || {
        let (target, operator) = (site.goal.name(), &site.node.op_type);
        Finding::error(format!(
            "{target} holds integers as floats, so this {operator} keeps the fraction"
        ))
    };
    if call.get::<Cast>().is_some() {
        return Some(finding().patch(
            FixKind::Exact,
            "dropped it with Floor",
            truncate_cast(site)?,
        ));
    }
    let division = call.get::<Binary>().filter(|it| it.function == Arithmetic::Div)?;
    let [dividend, divisor] = [call.value(0)?, call.value(1)?];
    let edit = site.replace(|b| {
        let operands = [b.cast(dividend, DType::F32)?, b.cast(divisor, DType::F32)?];
        let quotient = b.add(*division, operands)?;
        truncated(b, quotient, to)
    });
    Some(finding().patch(
        FixKind::Assumed,
        "the integers are below 2^24, so Floor can drop it",
        edit,
    ))
}

/// The edit for a Cast from a float that may have a fraction to an integer.
pub(super) fn truncate_cast(site: &Site) -> Option<Result<Edit>> {
    let to = site.reading.outputs.first()?.dtype.filter(|to| to.is_integer())?;
    let x = site.node.input(0).filter(|&x| site.facts[x].dtype.is_some_and(DType::is_float))?;
    (!is_whole(site, x, MOST_STEPS)).then(|| site.replace(|b| truncated(b, x, to)))
}

fn truncated(b: &mut Builder, x: ValueId, to: DType) -> Result<Vec<ValueId>> {
    // Measured in OpenCV 4: the two halves of a vector do not meet again in one shape.
    if b.fact(x).rank() == Ok(1) {
        let (row, list) = (b.ints(&[1, -1]), b.ints(&[-1]));
        let row = b.add(Reshape::default(), [x, row])?;
        let whole = truncated(b, row, to)?[0];
        return b.add_all(Reshape::default(), [whole, list]);
    }
    let negated = b.add(Unary::Neg, [x])?;
    let (above, below) = (b.add(Unary::Relu, [x])?, b.add(Unary::Relu, [negated])?);
    let parts = [b.add(Unary::Floor, [above])?, b.add(Unary::Floor, [below])?];
    let whole = b.add(Binary::SUB, parts)?;
    Ok(vec![b.cast(whole, to)?])
}

/// How far back [`is_whole`] looks.
const MOST_STEPS: usize = 8;

/// Whether the nodes before a tensor show that it holds only whole numbers.
fn is_whole(site: &Site, value: ValueId, steps: usize) -> bool {
    let fact = &site.facts[value];
    if fact.dtype.is_some_and(|dtype| !dtype.is_float()) {
        return true;
    }
    if let Some(tensor) = fact.tensor() {
        return tensor.to_vec::<f64>().is_ok_and(|all| all.iter().all(|x| x.fract() == 0.0));
    }
    let producer = site.graph.producer(value).filter(|_| steps > 0);
    let Some(node) = producer.map(|node| &site.graph[node]) else { return false };
    let keeps_whole =
        ["Abs", "Add", "Cast", "Clip", "Max", "Min", "Mul", "Neg", "Reshape", "Sub", "Where"];
    node.is_any(&["Ceil", "Floor", "Round", "Sign"])
        || node.is_any(&keeps_whole)
            && node.inputs.iter().flatten().all(|&input| is_whole(site, input, steps - 1))
}
