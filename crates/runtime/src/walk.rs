//! Threaded loops that read strided views and write adjacent values.

use onnxsmith_kernels::{Cpu, transpose};

use crate::view::View;

/// Light work on fewer values than this costs less than handing it to another thread.
const VALUES_PER_TASK: usize = 16 * 1024;

/// The sizes and strides of as few axes as visit the same elements in the same order.
pub(crate) fn merged_axes<const N: usize>(
    shape: &[usize],
    strides: [&[usize]; N],
) -> Vec<(usize, [usize; N])> {
    let mut axes: Vec<(usize, [usize; N])> = Vec::new();
    for (axis, &size) in shape.iter().enumerate().filter(|(_, size)| **size != 1) {
        let steps = strides.map(|strides| strides[axis]);
        match axes.last_mut() {
            Some(outer) if outer.1 == steps.map(|step| step * size) => {
                *outer = (outer.0 * size, steps)
            }
            _ => axes.push((size, steps)),
        }
    }
    axes
}

/// Cuts `out` into runs along which each of some views of its shape has a fixed step. `visit` gets
/// each view's values from the start of the run on, their steps, and the run.
fn for_each_run<const N: usize>(
    cpu: &Cpu,
    views: [&View; N],
    out: &mut [f32],
    visit: impl Fn([&[f32]; N], [usize; N], &mut [f32]) + Sync,
) {
    let mut axes = merged_axes(&views[0].shape, views.map(|view| &view.strides[..]));
    let (len, steps) = axes.pop().unwrap_or((1, [0; N]));
    let (rows, row_steps) = axes.pop().unwrap_or((1, [0; N]));
    let values = views.map(View::values);
    cpu.for_each_chunk(out, VALUES_PER_TASK, |task, mut out| {
        let first = task * VALUES_PER_TASK;
        let (mut plane, mut row, mut column) =
            (first / len / rows, first / len % rows, first % len);
        while !out.is_empty() {
            let (mut starts, mut index) = ([0; N], plane);
            for (size, strides) in axes.iter().rev() {
                starts = std::array::from_fn(|i| starts[i] + index % size * strides[i]);
                index /= size;
            }
            while row < rows && !out.is_empty() {
                let run;
                (run, out) = out.split_at_mut((len - column).min(out.len()));
                let from =
                    |i: usize| &values[i][starts[i] + row * row_steps[i] + column * steps[i]..];
                visit(std::array::from_fn(from), steps, run);
                (row, column) = (row + 1, 0);
            }
            (plane, row) = (plane + 1, 0);
        }
    });
}

/// Writes a view's elements in row-major order.
pub(crate) fn copy(cpu: &Cpu, view: &View, out: &mut [f32]) {
    if let [ref stack @ .., (cols, [1]), (rows, [stride])] =
        merged_axes(&view.shape, [&view.strides])[..]
        && stride == cols
        && (stack.is_empty()
            || rows * cols >= 64 && stack == [(out.len() / (rows * cols), [rows * cols])])
    {
        let (values, len) = (view.values(), rows * cols);
        return cpu.for_each_chunk(out, len, |index, out| {
            transpose(cpu, &values[index * len..][..len], rows, cols, out);
        });
    }
    for_each_run(cpu, [view], out, |[from], [step], out| match step {
        1 => out.copy_from_slice(&from[..out.len()]),
        _ => out.iter_mut().enumerate().for_each(|(i, out)| *out = from[i * step]),
    });
}

/// Writes a function of each pair of elements of two views of one shape, in row-major order.
pub(crate) fn zip(
    cpu: &Cpu,
    views: [&View; 2],
    out: &mut [f32],
    apply: impl Fn(f32, f32) -> f32 + Sync,
) {
    // The compiler vectorises the first three loops.
    for_each_run(cpu, views, out, |[a, b], steps, out| match (steps, a[0], b[0]) {
        ([1, 1], ..) => out.iter_mut().zip(a).zip(b).for_each(|((out, &a), &b)| *out = apply(a, b)),
        ([1, 0], _, b) => out.iter_mut().zip(a).for_each(|(out, &a)| *out = apply(a, b)),
        ([0, 1], a, _) => out.iter_mut().zip(b).for_each(|(out, &b)| *out = apply(a, b)),
        ([m, n], ..) => {
            out.iter_mut().enumerate().for_each(|(i, out)| *out = apply(a[i * m], b[i * n]))
        }
    });
}
