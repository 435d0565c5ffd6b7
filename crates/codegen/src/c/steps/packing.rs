//! The operands of `ox_product` and `ox_depthwise`.

use onnxsmith_graph::release;
use onnxsmith_kernels::Activation;

use super::super::scalar::list;
use super::super::view::Source;
use super::prelude::*;

/// C's `ox_layout`. Each pair is a count and a step in the left operand.
pub(in crate::c) struct Layout {
    /// Images, lines and pixels.
    pub(super) rows: [(usize, isize); 3],
    pub(super) taps: [(usize, isize); 2],
    pub(super) depth: usize,
    pub(super) columns: usize,
    pub(super) out_step: isize,
    pub(super) bounds: Option<[f32; 2]>,
}

impl Layout {
    /// A plain matrix product.
    pub(in crate::c) fn of_rows(rows: usize, step: isize, [depth, columns]: [usize; 2]) -> Layout {
        let (rows, taps) = ([(1, 0), (1, 0), (rows, step)], [(1, 0); 2]);
        Layout { rows, taps, depth, columns, out_step: columns as isize, bounds: None }
    }

    /// Takes on the activation if it is a clamp, and otherwise gives it back.
    pub(super) fn absorb(&mut self, activation: Option<Activation>) -> Option<Activation> {
        self.bounds = Some(match activation? {
            Activation::Relu => [0.0, f32::INFINITY],
            Activation::Clamp { min, max } => [min, max],
            other => return Some(other),
        });
        None
    }

    pub(in crate::c) fn declare(&self, f: &mut Routine, name: &str) {
        let Layout { rows, taps, depth, columns, out_step, bounds } = self;
        code!(f, "static const ox_layout {name} = {{");
        for (field, pairs) in [("row", &rows[..]), ("tap", &taps[..])] {
            let (counts, steps) =
                (list(pairs.iter().map(|it| it.0)), list(pairs.iter().map(|it| it.1)));
            code!(f, "    .{field}s = {{{counts}}}, .{field}_steps = {{{steps}}},");
        }
        code!(f, "    .depth = {depth}, .columns = {columns}, .out_step = {out_step},");
        if let Some([low, high]) = bounds.map(|it| it.map(float)) {
            code!(f, "    .clamps = true, .low = {low}, .high = {high},");
        }
        f.line("};");
    }
}

/// A stack of constant matrices, each in panels of columns. `scale` counts the columns of all.
pub(super) fn packed_now(matrices: &View, scale: Option<&[f32]>) -> Option<View> {
    let Source::Constant(tensor) = &matrices.source else { return None };
    let [(stack, stack_step), (depth, row_step), (columns, column_step)] = matrices.axes()[..]
    else {
        return None;
    };
    let (values, padded) = (tensor.read_once::<f32>().ok()?, columns.next_multiple_of(PANEL));
    let mut panels = Vec::with_capacity(stack * padded * depth);
    for matrix in 0..stack {
        for first in (0..columns).step_by(PANEL) {
            for row in 0..depth {
                let start =
                    matrices.offset + matrix as isize * stack_step + row as isize * row_step;
                panels.extend((first..first + PANEL).map(|column| match column < columns {
                    true => {
                        let factor = scale.map_or(1.0, |scale| scale[matrix * columns + column]);
                        values[(start + column as isize * column_step) as usize] * factor
                    }
                    false => 0.0,
                }));
            }
        }
    }
    release(tensor);
    Some(Tensor::new(&[stack, padded * depth], panels).ok()?.into())
}

/// Room for one of these matrices, packed.
pub(super) fn room_for(p: &mut Program, matrices: &View) -> View {
    let last = matrices.rank() - 1;
    p.make(DType::F32, &[matrices.shape[last - 1], matrices.shape[last].next_multiple_of(PANEL)])
}

/// Packs the one of these matrices that starts at `from`.
pub(super) fn pack(f: &mut Routine, matrices: &View, from: &str, to: &str) {
    let [(depth, row_step), (columns, column_step)] =
        *matrices.axes().last_chunk().expect("it has matrices");
    code!(f, "ox_pack({from}, {depth}, {row_step}, {columns}, {column_step}, {to});");
}

/// A matrix as the right operand of a product.
pub(in crate::c) fn packed(p: &mut Program, matrix: &View) -> View {
    let is_stretched = matrix.axes().iter().any(|&(size, stride)| size > 1 && stride == 0);
    let stored = if is_stretched { None } else { packed_now(&matrix.unsqueezed(0), None) };
    stored.unwrap_or_else(|| {
        let (room, mut f) = (room_for(p, matrix), Routine::default());
        let (x, y) = (f.read("x", matrix), f.write("y", &room));
        pack(&mut f, matrix, &x.name, &y.name);
        p.call_as("pack", f);
        room
    })
}
