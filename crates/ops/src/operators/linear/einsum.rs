//! Einsum, which exists from opset 12. An axis of size 1 stretches to that of another operand.

use std::collections::BTreeMap;

use super::equation::{Equation, Label, Labels};
use crate::operators::elementwise::broadcast::merge;
use crate::operators::prelude::*;
use crate::operators::steps::*;
use crate::operators::{Binary, Expand, Gather, MatMul, Reduce, Reduction, Squeeze};

#[derive(Clone, Debug)]
pub struct Einsum {
    pub equation: Equation,
}

/// A value, and the label of each of its axes.
struct Factor {
    value: ValueId,
    labels: Vec<Label>,
}

impl Factor {
    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    fn dim(&self, b: &Builder, label: Label) -> Option<Dim> {
        b.fact(self.value).dims().ok()?.get(self.axis(label)?).cloned()
    }

    fn select(&self, wanted: impl Fn(&Label) -> bool) -> Vec<Label> {
        self.labels.iter().copied().filter(wanted).collect()
    }

    /// The value with its axes in the given order, and of size 1 for the labels that it lacks.
    fn arranged(&self, b: &mut Builder, labels: &[Label]) -> Result<ValueId> {
        let order: Vec<_> = labels.iter().filter_map(|&label| self.axis(label)).collect();
        let is_lacking = |axis: &usize| self.axis(labels[*axis]).is_none();
        let new: Vec<_> = (0..labels.len()).filter(is_lacking).map(|axis| axis as i64).collect();
        let moved = transpose(b, self.value, &order)?;
        unsqueeze(b, moved, &new)
    }

    /// Takes the diagonal wherever two axes have one label.
    fn diagonals(mut self, b: &mut Builder) -> Result<Factor> {
        while let Some((first, second)) = (0..self.labels.len())
            .find_map(|axis| Some((self.axis(self.labels[axis]).filter(|&at| at < axis)?, axis)))
        {
            let others = (0..self.labels.len()).filter(|axis| ![first, second].contains(axis));
            let mut order: Vec<_> = others.chain([first, second]).collect();
            let (moved, side) =
                (transpose(b, self.value, &order)?, size(b, self.value, first as i64)?);
            let (kept, area) = (order.len() - 2, b.add(Binary::MUL, [side, side])?);
            let flat = reshape_after(b, moved, kept, &[area])?;
            let steps = [indices(b, side)?, b.with_scalar(Binary::ADD, side, 1)?];
            let positions = b.add(Binary::MUL, steps)?;
            order.pop();
            self.value = b.add(Gather { axis: kept as i64 }, [flat, positions])?;
            self.labels = order.into_iter().map(|axis| self.labels[axis]).collect();
        }
        Ok(self)
    }

    /// Sums over the axes that are not kept.
    fn summed(self, b: &mut Builder, keep: impl Fn(&Label) -> bool) -> Result<Factor> {
        let axes = self.labels.iter().zip(0..).filter(|(label, _)| !keep(label));
        let axes: Vec<i64> = axes.map(|(_, axis)| axis).collect();
        if axes.is_empty() {
            return Ok(self);
        }
        let (sum, axes) = (Reduce::dropping(Reduction::Sum), b.ints(&axes));

        Ok(Factor { value: b.add(sum, [self.value, axes])?, labels: self.select(keep) })
    }

    /// Stretches the axes that may be of size 1 here and longer in the other factor.
    fn stretched(&self, b: &mut Builder, other: &Factor, labels: &[Label]) -> Result<Factor> {
        let one = b.ints(&[1]);
        let (mut sizes, mut value) = (vec![one; self.labels.len()], self.value);
        for (size_here, &label) in sizes.iter_mut().zip(&self.labels) {
            let own = self.dim(b, label);
            let is_right = own.as_ref().is_some_and(|own| {
                own.differs(&Dim::ONE) || Some(own) == other.dim(b, label).as_ref()
            });
            if let Some(axis) = other.axis(label).filter(|_| labels.contains(&label) && !is_right) {
                *size_here = size(b, other.value, axis as i64)?;
            }
        }
        if sizes.iter().any(|&size| size != one) {
            let shape = concat(b, &sizes, 0)?;
            value = b.add(Expand, [value, shape])?;
        }
        Ok(Factor { value, labels: self.labels.clone() })
    }

    /// A stack of matrices whose rows and columns each stand for any number of labels.
    fn matrices(&self, b: &mut Builder, [stack, rows, columns]: [&[Label]; 3]) -> Result<ValueId> {
        if rows.len() <= 1 && columns.len() <= 1 {
            let absent = [Label::Elided(usize::MAX)];
            let [rows, columns] =
                [rows, columns].map(|own| if own.is_empty() { &absent } else { own });
            return self.arranged(b, &[stack, rows, columns].concat());
        }
        let labels = [stack, rows, columns].concat();
        let (moved, middle) = (self.arranged(b, &labels)?, stack.len() + rows.len());
        let rows = joint_size(b, moved, stack.len()..middle)?;
        let columns = joint_size(b, moved, middle..labels.len())?;
        reshape_after(b, moved, stack.len(), &[rows, columns])
    }

    /// The product of two factors, summed over the labels that are not kept.
    fn times(
        self,
        b: &mut Builder,
        other: Factor,
        keep: impl Fn(&Label) -> bool,
    ) -> Result<Factor> {
        // An axis that only stretches is constant along the sum, so each side is summed alone.
        let mut depth = self.select(|&label| !keep(&label) && other.axis(label).is_some());
        depth.retain(|&label| {
            [&self, &other].iter().all(|side| side.dim(b, label) != Some(Dim::ONE))
        });
        let keep = |label: &Label| keep(label) || depth.contains(label);
        let (left, right) = (self.summed(b, keep)?, other.summed(b, keep)?);
        let stack = left.select(|&label| right.axis(label).is_some() && !depth.contains(&label));
        let rows = left.select(|&label| right.axis(label).is_none());
        let columns = right.select(|&label| left.axis(label).is_none());
        if depth.is_empty() {
            let labels = [&left.labels[..], &columns].concat();
            let first = labels.iter().position(|&label| right.axis(label).is_some());
            let operands = [
                left.arranged(b, &labels)?,
                right.arranged(b, &labels[first.unwrap_or(labels.len())..])?,
            ];
            return Ok(Factor { value: b.add(Binary::MUL, operands)?, labels });
        }

        // MatMul broadcasts a single matrix, so the rows need not be merged for it.
        let (stack, rows) = match rows.split_last() {
            Some((&last, front)) if stack.is_empty() => (front.to_vec(), vec![last]),
            _ => (stack, rows),
        };
        let shared: Vec<_> =
            stack.iter().copied().filter(|&label| right.axis(label).is_some()).collect();
        let operands = [
            left.stretched(b, &right, &depth)?.matrices(b, [&stack, &rows, &depth])?,
            right.stretched(b, &left, &depth)?.matrices(b, [&shared, &depth, &columns])?,
        ];
        let mut value = b.add(MatMul, operands)?;
        if rows.len() > 1 || columns.len() > 1 {
            let mut sizes = Vec::new();
            for (side, labels) in [(&left, &rows), (&right, &columns)] {
                for axis in labels.iter().filter_map(|&label| side.axis(label)) {
                    sizes.push(size(b, side.value, axis as i64)?);
                }
            }
            value = reshape_after(b, value, stack.len(), &sizes)?;
        } else if rows.is_empty() || columns.is_empty() {
            let absent = [&rows, &columns].into_iter().zip(stack.len() as i64..);
            let axes: Vec<_> = absent.filter(|(own, _)| own.is_empty()).map(|(_, at)| at).collect();
            let axes = b.ints(&axes);
            value = b.add(Squeeze, [value, axes])?;
        }
        Ok(Factor { value, labels: [stack, rows, columns].concat() })
    }
}

impl Einsum {
    fn as_products(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let labels = self.equation.labels(&b.facts(inputs))?;
        let mut waiting = Vec::new();
        for (&value, labels) in inputs.iter().zip(labels.inputs) {
            waiting.push(Factor { value, labels }.diagonals(b)?);
        }
        let mut product = waiting.remove(0);
        // The factor that brings the fewest new axes comes next, to keep the products small.
        while let Some(next) = (0..waiting.len()).min_by_key(|&index| {
            let new = waiting[index].select(|&label| product.axis(label).is_none()).len();
            (new == waiting[index].labels.len(), new)
        }) {
            let factor = waiting.remove(next);
            product = product.times(b, factor, |label| {
                labels.output.contains(label)
                    || waiting.iter().any(|later| later.labels.contains(label))
            })?;
        }
        let total = product.summed(b, |label| labels.output.contains(label))?;
        Ok(vec![total.arranged(b, &labels.output)?])
    }
}

/// The size for each label that an operand of known rank has.
fn label_sizes(labels: &Labels, inputs: &Operands<&Fact>) -> Result<BTreeMap<Label, Dim>> {
    let mut sizes = BTreeMap::new();
    for (index, (labels, fact)) in labels.inputs.iter().zip(inputs.iter()).enumerate() {
        let dims = fact.shape.clone().unwrap_or_else(|| unknown_shape(labels.len()));
        for (axis, (&label, dim)) in labels.iter().zip(&dims).enumerate() {
            let clash = |other: &Dim| {
                fault!(Operands, "axes of sizes {other} and {dim} cannot have one label")
                    .at_input(index, format!("axis {axis}"))
            };
            let first = labels.iter().position(|&own| own == label).unwrap_or(axis);
            if dims[first].differs(dim) {
                return Err(clash(&dims[first]));
            }
            let size = sizes.entry(label).or_insert(Dim::ONE);
            let merged = merge(std::slice::from_ref(size), std::slice::from_ref(dim));
            *size = merged.map_err(|(earlier, _)| clash(&earlier))?.remove(0);
        }
    }
    Ok(sizes)
}

impl Operator for Einsum {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "transposes, matrix products and sums", build: Self::as_products }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        /// Choosing the order of the products takes quadratic time.
        const MOST_OPERANDS: usize = 256;
        let equation = Equation::parse(node.text("equation").unwrap_or_default())
            .map_err(|fault| fault.at_attribute("equation", ""))?;
        let (terms, operands) = (equation.operand_count(), node.operands.0.len());
        if terms != operands {
            return Err(fault!(Form, "the equation has {terms} terms for {operands} operands")
                .at_attribute("equation", ""));
        }
        ensure!(terms <= MOST_OPERANDS, Unsupported, "the limit is {MOST_OPERANDS} operands");
        Ok(Einsum { equation })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("Einsum", inputs).set("equation", self.equation.text.as_str()).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let labels = self.equation.labels(inputs)?;
        let sizes = label_sizes(&labels, inputs)?;
        Ok(vec![
            inputs[0].reshaped(labels.output.iter().map(|label| sizes[label].clone()).collect()),
        ])
    }

    fn multiply_adds(&self, inputs: &Operands<&Fact>, _: &Fact) -> Result<Dim> {
        // With more operands the count depends on the order of the products.
        if inputs.0.len() != 2 {
            return Ok(Dim::ZERO);
        }
        Ok(Dim::product(label_sizes(&self.equation.labels(inputs)?, inputs)?.values()))
    }
}
