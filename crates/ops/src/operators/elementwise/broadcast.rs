//! How operands of different shapes are lined up.

use crate::operators::prelude::*;

/// The rule by which two operands meet. Opsets before 7 had two of their own.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Broadcast {
    /// NumPy's rule: align the last axes, and stretch any of size 1.
    Numpy,
    /// The shapes must be equal.
    Off,
    /// Only the second operand stretches. It starts at `axis` of the first, or ends with it.
    Legacy { axis: Option<i64> },
}

impl Broadcast {
    pub(crate) fn read(node: &Reader) -> Broadcast {
        let axis = node.int("axis");
        match node.flag("broadcast") {
            _ if node.opset >= 7 => Broadcast::Numpy,
            Some(true) => Broadcast::Legacy { axis },
            _ => Broadcast::Off,
        }
    }

    /// How many axes of size 1 the second operand needs at its end for NumPy's rule to agree.
    pub(crate) fn missing_axes(self, a: &Fact, b: &Fact) -> Result<usize> {
        let Broadcast::Legacy { axis: Some(axis) } = self else { return Ok(0) };
        if b.fixed_len() == Some(1) {
            return Ok(0);
        }
        let missing = a.rank()?.checked_sub(a.axis(axis)? + b.rank()?);
        missing.ok_or_else(|| {
            fault!(Operands, "{b} does not fit into {a} from axis {axis}").at_attribute("axis", "")
        })
    }

    /// The shape of the result.
    pub fn shape(self, a: &Fact, b: &Fact) -> Result<Vec<Dim>> {
        match self {
            Broadcast::Numpy => common_shape(&[a, b].into()),
            Broadcast::Off => equal_shape(&[a, b].into()),
            Broadcast::Legacy { .. } => {
                let aligned = [b.dims()?, &vec![Dim::ONE; self.missing_axes(a, b)?]].concat();
                check_stretches(1, &aligned, a.dims()?)?;
                Ok(a.dims()?.to_vec())
            }
        }
    }
}

/// Two shapes broadcast by NumPy's rule, or the two sizes that clash.
pub(crate) fn merge(a: &[Dim], b: &[Dim]) -> Result<Vec<Dim>, (Dim, Dim)> {
    let rank = a.len().max(b.len());
    let at = |shape: &[Dim], axis: usize| {
        (axis + shape.len()).checked_sub(rank).map_or(Dim::ONE, |axis| shape[axis].clone())
    };
    let merge_axis = |axis| match (at(a, axis), at(b, axis)) {
        (a, b) if a == b || b == Dim::ONE => Ok(a),
        (a, b) if a == Dim::ONE => Ok(b),
        (a, b) => match (a.number(), b.number()) {
            (Some(_), Some(_)) => Err((a, b)),
            (Some(_), None) => Ok(a),
            (None, Some(_)) => Ok(b),
            // Wrong only where 0 meets 1, and a symbolic size is taken not to be 0.
            (None, None) => Ok(a.at_least(&b)),
        },
    };
    (0..rank).map(merge_axis).collect()
}

/// The shape to which all operands broadcast.
pub(crate) fn common_shape(inputs: &Operands<&Fact>) -> Result<Vec<Dim>> {
    let mut shape = Vec::new();
    for (index, fact) in inputs.iter().enumerate() {
        let dims = fact.dims()?;
        shape = merge(&shape, dims).map_err(|(earlier, own)| {
            let other = inputs
                .iter()
                .position(|other| other.dims().is_ok_and(|other| merge(other, dims).is_err()));
            fault!(
                Operands,
                "the shapes {} and {} do not broadcast",
                show_shape(&shape),
                show_shape(dims)
            )
            .at_input(index, format!("size {own}"))
            .at_input(other.unwrap_or(0), format!("size {earlier}"))
        })?;
    }
    Ok(shape)
}

/// The one shape that all operands must have.
pub(crate) fn equal_shape(inputs: &Operands<&Fact>) -> Result<Vec<Dim>> {
    let first = inputs[0].dims()?;
    for (index, fact) in inputs.iter().enumerate() {
        if shapes_differ(first, fact.dims()?) {
            let fault = fault!(
                Operands,
                "the shapes {} and {} must be equal",
                show_shape(first),
                show_shape(fact.dims()?)
            );
            return Err(fault.at_input(index, "").at_input(0, ""));
        }
    }
    Ok(first.to_vec())
}

/// Checks that the operand at `index` broadcasts to `full` without enlarging it.
pub(crate) fn check_stretches(index: usize, shape: &[Dim], full: &[Dim]) -> Result<()> {
    let clashes = |(own, full): (&Dim, &Dim)| own.differs(full) && own.differs(&Dim::ONE);
    if shape.len() > full.len() || shape.iter().rev().zip(full.iter().rev()).any(clashes) {
        return Err(fault!(
            Operands,
            "the shape {} does not stretch to {}",
            show_shape(shape),
            show_shape(full)
        )
        .at_input(index, ""));
    }
    Ok(())
}
