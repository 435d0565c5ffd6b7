//! Threaded loops that read strided views and write adjacent values.

use onnxsmith_kernels::{Cpu, transpose};

use crate::view::{Axes, View};

/// Light work on fewer values than this costs less than handing it to another thread.
pub(crate) const VALUES_PER_TASK: usize = 16 * 1024;

/// The sizes and strides of as few axes as visit the same elements in the same order.
pub(crate) fn merged_axes<const N: usize>(
    shape: &[usize],
    strides: [&[usize]; N],
) -> Axes<(usize, [usize; N])> {
    let mut axes: Axes<(usize, [usize; N])> = Axes::new();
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

/// A way through some views of one shape, in row-major order.
pub(crate) struct Walk<'a, const N: usize> {
    outer: Axes<(usize, [usize; N])>,
    rows: (usize, [usize; N]),
    columns: (usize, [usize; N]),
    values: [&'a [f32]; N],
}

impl<'a, const N: usize> Walk<'a, N> {
    pub(crate) fn new(views: [&'a View; N]) -> Self {
        let mut outer = merged_axes(&views[0].shape, views.map(|view| &view.strides[..]));
        let [columns, rows] = [(); 2].map(|()| outer.pop().unwrap_or((1, [0; N])));
        Walk { outer, rows, columns, values: views.map(View::values) }
    }

    /// Cuts `out`, which stands for the elements from `first` on, into runs along which each view has
    /// a fixed step. `visit` gets each view's values from the start of the run on, their steps, and
    /// the run.
    #[inline(always)]
    fn for_each_run(
        &self,
        first: usize,
        mut out: &mut [f32],
        visit: impl Fn([&[f32]; N], [usize; N], &mut [f32]),
    ) {
        let ((len, steps), (rows, row_steps)) = (self.columns, self.rows);
        let (mut plane, mut row, mut column) =
            (first / len / rows, first / len % rows, first % len);
        while !out.is_empty() {
            let (mut starts, mut index) = ([0; N], plane);
            for (size, strides) in self.outer.iter().rev() {
                starts = std::array::from_fn(|i| starts[i] + index % size * strides[i]);
                index /= size;
            }
            while row < rows && !out.is_empty() {
                let run;
                (run, out) = out.split_at_mut((len - column).min(out.len()));
                let from = |i: usize| {
                    &self.values[i][starts[i] + row * row_steps[i] + column * steps[i]..]
                };
                visit(std::array::from_fn(from), steps, run);
                (row, column) = (row + 1, 0);
            }
            (plane, row) = (plane + 1, 0);
        }
    }
}

impl Walk<'_, 1> {
    /// Sets each value of `out` to a function of itself and an element, from `first` on.
    pub(crate) fn update(
        &self,
        cpu: &Cpu,
        first: usize,
        out: &mut [f32],
        apply: impl Fn(f32, f32) -> f32,
    ) {
        cpu.vectorized(
            #[inline(always)]
            || {
                self.for_each_run(
                    first,
                    out,
                    #[inline(always)]
                    |[from], [step], out| match (step, from[0]) {
                        (0, x) => out.iter_mut().for_each(|out| *out = apply(*out, x)),
                        (1, _) => {
                            out.iter_mut().zip(from).for_each(|(out, &x)| *out = apply(*out, x))
                        }
                        _ => out
                            .iter_mut()
                            .enumerate()
                            .for_each(|(i, out)| *out = apply(*out, from[i * step])),
                    },
                )
            },
        );
    }
}

fn for_each_run<const N: usize>(
    cpu: &Cpu,
    views: [&View; N],
    out: &mut [f32],
    visit: impl Fn([&[f32]; N], [usize; N], &mut [f32]) + Sync + Copy,
) {
    let walk = Walk::new(views);
    cpu.for_each_chunk(out, VALUES_PER_TASK, |task, out| {
        cpu.vectorized(
            #[inline(always)]
            || walk.for_each_run(task * VALUES_PER_TASK, out, visit),
        )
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
    for_each_run(
        cpu,
        views,
        out,
        #[inline(always)]
        |[a, b], steps, out| match (steps, a[0], b[0]) {
            ([1, 1], ..) => {
                out.iter_mut().zip(a).zip(b).for_each(|((out, &a), &b)| *out = apply(a, b))
            }
            ([1, 0], _, b) => out.iter_mut().zip(a).for_each(|(out, &a)| *out = apply(a, b)),
            ([0, 1], a, _) => out.iter_mut().zip(b).for_each(|(out, &b)| *out = apply(a, b)),
            ([m, n], ..) => {
                out.iter_mut().enumerate().for_each(|(i, out)| *out = apply(a[i * m], b[i * n]))
            }
        },
    );
}
