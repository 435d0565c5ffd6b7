//! Replaces baked constants by arithmetic on shapes.

use std::collections::HashMap;

use onnxsmith_graph::{BodyId, Graph, NodeId, Spill, ValueId};
use onnxsmith_ops::operators::{Binary, Concat, Expand, Gather, Range, Reshape, Shape, Unsqueeze};
use onnxsmith_ops::{Builder, Facts, Place, Result, fault};
use onnxsmith_tensor::{DType, Tensor};

use super::constants::Pattern;
use super::readings::{Change, operator};
use super::sizes::Size;
use crate::patch::{self, Edit};
use crate::{Diagnostic, FixKind, Goal, Site};

const CODE: &str = "baked-size";

/// Makes the changes. In `facts`, those of the inputs, the changed axes must be open.
pub(super) fn apply(
    graph: &mut Graph,
    mut facts: Facts,
    mut steps: HashMap<NodeId, Vec<(usize, Change)>>,
    opset: i64,
) -> Vec<Diagnostic> {
    let (goal, mut diagnostics, mut heirs) = (Goal::bare(opset), Vec::new(), HashMap::new());
    for id in graph.nodes(BodyId::MAIN).collect::<Vec<_>>() {
        let reading = facts.infer(graph, id);
        facts.record(&graph[id], reading.outputs.clone());
        let (Some(changes), Some(call)) = (steps.remove(&id), &reading.call) else { continue };
        let site =
            Site { graph, facts: &facts, goal: &goal, id, node: &graph[id], reading: &reading };
        let edit = site.replace(|b| {
            let mut operands = b.operands(call);
            for (index, change) in &changes {
                let mut writer = Writer { b, heirs: &heirs, shapes: HashMap::new() };
                operands.0[*index] = Some(writer.changed(operands[*index], change)?);
            }
            Ok(b.search(operator(call, &changes), &operands)?.0)
        });
        let labels: Vec<_> =
            changes.iter().map(|(at, _)| (Place::Input(*at), String::new())).collect();
        let message =
            format!("a constant of this {} was made for the old input shape", graph[id].op_type);
        let found = Diagnostic::error(CODE, message).at(graph, &facts, id, &labels);
        match edit {
            Ok(Edit::Replace { draft, outputs }) => {
                heirs.extend(outputs.iter().copied());
                patch::replace(
                    graph,
                    (&mut facts, &mut Spill::default()),
                    (CODE, id),
                    draft,
                    outputs,
                );
                diagnostics.push(found.fixed(FixKind::Assumed, assumption(&changes[0].1)));
            }
            Ok(_) => unreachable!("a replacement was asked for"),
            Err(fault) => diagnostics.push(found.note(format!(
                "cannot be mended: {fault}; convert the model to a newer opset first"
            ))),
        }
    }
    diagnostics
}

fn assumption(change: &Change) -> &'static str {
    match change {
        Change::Entries(_) => "it stood for a size, and now follows the input",
        Change::Shape(_) => "it takes every position, at any size",
        Change::Regrown(Pattern::Repeated, _) => "it is the same all along the axis, at any size",
        Change::Regrown(Pattern::Triangle { .. }, _) => "it is a causal mask, at any size",
        Change::Regrown(Pattern::Count { .. }, _) => "it counts the positions, at any size",
    }
}

struct Writer<'w, 'b> {
    b: &'w mut Builder<'b>,
    /// The values that earlier changes have replaced.
    heirs: &'w HashMap<ValueId, ValueId>,
    shapes: HashMap<ValueId, ValueId>,
}

impl Writer<'_, '_> {
    fn changed(&mut self, operand: ValueId, change: &Change) -> Result<ValueId> {
        match change {
            Change::Entries(entries) => self.list(operand, entries),
            Change::Shape(sizes) => self.shape(sizes),
            Change::Regrown(Pattern::Repeated, axes) => self.repeated(operand, axes),
            Change::Regrown(Pattern::Count { first }, axes) => {
                let positions = self.positions(&axes[0].1, *first)?;
                let positions = self.b.cast(positions, self.b.fact(operand).known_dtype()?)?;
                let trailing = self.b.fact(operand).rank()? - 1 - axes[0].0;
                let positions = self.b.append_axes(positions, trailing)?;
                self.with_rank_of(positions, operand)
            }
            Change::Regrown(Pattern::Triangle { diagonal }, axes) => {
                let rows = self.positions(&axes[0].1, *diagonal)?;
                let (rows, columns) =
                    (self.b.append_axes(rows, 1)?, self.positions(&axes[1].1, 0)?);
                let is_upper = self.b.add(Binary::GREATER, [columns, rows])?;
                let mask = self.b.fact(operand).tensor().expect("it has a pattern");
                let (flat, width) = (mask.reshape(&[mask.len()])?, mask.shape()[mask.rank() - 1]);
                let flat = self.b.constant(flat);
                let both = self.pick(flat, 0, &[width as i64, 1])?;
                let which = self.b.cast(is_upper, DType::I64)?;
                let mask = self.b.add(Gather { axis: 0 }, [both, which])?;
                self.with_rank_of(mask, operand)
            }
        }
    }

    fn list(&mut self, operand: ValueId, entries: &[Option<Size>]) -> Result<ValueId> {
        let fact = self.b.fact(operand).clone();
        let (dtype, own) = (fact.known_dtype()?, fact.sizes()?);
        let most =
            dtype.integer_range().map_or(i64::MAX, |(_, most)| most.min(i64::MAX.into()) as i64);
        let mut parts = Vec::new();
        for (index, (entry, own)) in entries.iter().zip(own).enumerate() {
            let part = match (entry, own.number()) {
                (Some(size), _) => {
                    self.size(&Size { times: size.times.min(most), ..size.clone() })?
                }
                (None, Some(number)) => self.b.ints(&[number]),
                (None, None) => self.pick(operand, 0, &[index as i64])?,
            };
            parts.push(self.b.cast(part, dtype)?);
        }
        match (fact.rank()?, parts.as_slice()) {
            (1, &[only]) => Ok(only),
            (1, _) => self.joined(parts),
            (rank, &[only]) => {
                let shape = self.b.ints(&vec![1; rank]);
                self.b.add(Reshape::default(), [only, shape])
            }
            _ => Err(fault!(Unsupported, "the operand is not a list")),
        }
    }

    fn repeated(&mut self, mut value: ValueId, axes: &[(usize, Size)]) -> Result<ValueId> {
        let mut shape = vec![Size::number(1); self.b.fact(value).rank()?];
        for (axis, size) in axes {
            if self.b.fact(value).dims()?[*axis].number() != Some(1) {
                value = self.pick(value, *axis as i64, &[0])?;
            }
            shape[*axis] = size.clone();
        }
        if !shape.iter().any(Size::varies) {
            return Ok(value);
        }
        let shape = self.shape(&shape)?;
        self.b.add(Expand, [value, shape])
    }

    fn shape(&mut self, sizes: &[Size]) -> Result<ValueId> {
        let parts = sizes.iter().map(|size| self.size(size)).collect::<Result<_>>()?;
        self.joined(parts)
    }

    /// A list of one element.
    fn size(&mut self, size: &Size) -> Result<ValueId> {
        let mut product =
            (size.times != 1 || size.axes.is_empty()).then(|| self.b.ints(&[size.times]));
        for &(value, axis) in &size.axes {
            let value = self.heirs.get(&value).copied().unwrap_or(value);
            let shape = match self.shapes.get(&value) {
                Some(&shape) => shape,
                None => Shape::of(self.b, value)?,
            };
            self.shapes.insert(value, shape);
            let factor = self.pick(shape, 0, &[axis as i64])?;
            product = Some(product.map_or(Ok(factor), |it| self.b.add(Binary::MUL, [it, factor]))?);
        }
        let product = product.expect("it is a number or has an axis");
        if size.divisor == 1 {
            return Ok(product);
        }
        let divisor = self.b.ints(&[size.divisor]);
        self.b.add(Binary::DIV, [product, divisor])
    }

    /// So many integers, from `first` on.
    fn positions(&mut self, count: &Size, first: i64) -> Result<ValueId> {
        let (count, index) = (self.size(count)?, self.b.constant(Tensor::scalar(0i64)));
        let mut end = self.b.add(Gather { axis: 0 }, [count, index])?;
        let [start, step] = [first, 1].map(|number| self.b.constant(Tensor::scalar(number)));
        if first != 0 {
            end = self.b.add(Binary::ADD, [end, start])?;
        }
        self.b.add(Range::default(), [start, end, step])
    }

    fn pick(&mut self, value: ValueId, axis: i64, indices: &[i64]) -> Result<ValueId> {
        let indices = self.b.ints(indices);
        self.b.add(Gather { axis }, [value, indices])
    }

    fn joined(&mut self, parts: Vec<ValueId>) -> Result<ValueId> {
        self.b.add(Concat { axis: 0 }, onnxsmith_ops::Operands::from_iter(parts))
    }

    fn with_rank_of(&mut self, value: ValueId, like: ValueId) -> Result<ValueId> {
        let missing = self.b.fact(like).rank()? - self.b.fact(value).rank()?;
        if missing == 0 {
            return Ok(value);
        }
        let axes = self.b.ints(&(0..missing as i64).collect::<Vec<_>>());
        self.b.add(Unsqueeze, [value, axes])
    }
}
