//! Loops that visit each element of their result once: maps, copies and padding.

use onnxsmith_ops::operators::PadMode;
use onnxsmith_tensor::DType;

use super::program::Program;
use super::routine::{Routine, code, shifted};
use super::scalar::{size_of, type_of};
use super::view::{View, merged, row_major};

/// A call of `memcpy` does not pay for fewer elements.
const SHORTEST_RUN: usize = 8;

/// The operands stretched to the result, and the result last, on the fewest axes in its order.
pub(super) fn aligned(inputs: &[View], out: &View) -> Vec<View> {
    let order = out.order();
    let align = |view: &View| {
        view.broadcast(&out.shape).expect("inference has checked it").permuted(&order)
    };
    merged(&inputs.iter().chain([out]).map(align).collect::<Vec<_>>())
}

impl Program {
    /// A new tensor that is laid out like the first of the operands that has its size.
    pub(super) fn make_like(&mut self, dtype: DType, shape: &[usize], inputs: &[View]) -> View {
        let whole = inputs.iter().find(|view| view.shape == shape);
        self.make_in(dtype, shape, &whole.map_or(row_major(shape.len()), View::order))
    }

    /// `formula` gets a variable for each operand, and gives the result's element.
    pub(super) fn map(
        &mut self,
        dtype: DType,
        shape: &[usize],
        inputs: &[View],
        formula: impl FnOnce(&mut Routine, &[String]) -> String,
    ) -> View {
        let out = self.make_like(dtype, shape, inputs);
        self.map_into(&out, inputs, formula);
        out
    }

    pub(super) fn map_into(
        &mut self,
        out: &View,
        inputs: &[View],
        formula: impl FnOnce(&mut Routine, &[String]) -> String,
    ) {
        let (views, mut f) = (aligned(inputs, out), Routine::default());
        let (out, inputs) = views.split_last().expect("the result is among them");
        let arrays: Vec<_> =
            (0..).zip(inputs).map(|(n, view)| f.read(&format!("x{n}"), view)).collect();
        let y = f.write("y", out);
        f.each("i", &out.shape, |f, i| {
            let variables: Vec<_> = (0..inputs.len()).map(|n| format!("v{n}")).collect();
            for ((view, array), variable) in inputs.iter().zip(&arrays).zip(&variables) {
                code!(f, "{} {variable} = {};", type_of(view.dtype), array.at(i));
            }
            let value = formula(f, &variables);
            code!(f, "{} = {value};", y.at(i));
        });
        self.call(f);
    }

    /// `from` is stretched to `to`.
    pub(super) fn copy_into(&mut self, to: &View, from: &View) {
        if to.len() == 0 {
            return;
        }
        let (views, mut f) = (aligned(std::slice::from_ref(from), to), Routine::default());
        let (x, y) = (f.read("x", &views[0]), f.write("y", &views[1]));
        let (&run, outer) = views[1].shape.split_last().expect("one axis always stays");
        if run >= SHORTEST_RUN && views.iter().all(|view| view.strides.last() == Some(&1)) {
            let bytes = run * size_of(to.dtype);
            f.each("i", outer, |f, i| {
                code!(f, "memcpy({}, {}, {bytes});", y.pointer(i), x.pointer(i))
            });
        } else {
            f.each("i", &views[1].shape, |f, i| code!(f, "{} = {};", y.at(i), x.at(i)));
        }
        self.call_as("copy", f);
    }

    pub(super) fn copied(&mut self, view: &View, order: &[usize]) -> View {
        let copy = self.make_in(view.dtype, &view.shape, order);
        self.copy_into(&copy, view);
        copy
    }

    /// The view, or a copy of it, without gaps and in this order.
    pub(super) fn dense_in(&mut self, view: &View, order: &[usize]) -> View {
        if view.is_dense_in(order) {
            return view.clone();
        }
        let stored = if self.is_dry { None } else { view.rearranged(order) };
        stored.unwrap_or_else(|| self.copied(view, order))
    }

    pub(super) fn dense(&mut self, view: &View) -> View {
        self.dense_in(view, &row_major(view.rank()))
    }

    /// The view, or a copy of it, with neighbours along this axis side by side.
    pub(super) fn with_unit_stride(&mut self, view: &View, axis: usize) -> View {
        if view.shape[axis] <= 1 || view.strides[axis] == 1 {
            return view.clone();
        }
        let others = (0..view.rank()).filter(|&other| other != axis);
        self.dense_in(view, &others.chain([axis]).collect::<Vec<_>>())
    }

    pub(super) fn reshape(&mut self, view: &View, shape: &[usize]) -> View {
        view.reshaped(shape)
            .or_else(|| self.dense(view).reshaped(shape))
            .expect("a dense tensor takes any shape of its size")
    }

    /// Puts `x` into `out`, after `before` elements on each axis, and fills in the rest.
    pub(super) fn pad_into(
        &mut self,
        out: &View,
        x: &View,
        before: &[usize],
        mode: PadMode,
        filler: &View,
    ) {
        let mut f = Routine::default();
        let (source, filler, y) = (f.read("x", x), f.read("filler", filler), f.write("y", out));
        let filler = filler.at(&["0"]);
        let padded: Vec<_> =
            (0..x.rank()).filter(|&axis| x.shape[axis] != out.shape[axis]).collect();
        let mut order = out.order();
        order.retain(|&axis| out.shape[axis] != 1);
        let run = order.pop_if(|&mut axis| {
            !padded.contains(&axis) && x.strides[axis] == 1 && x.shape[axis] >= SHORTEST_RUN
        });
        f.each_in("i", &out.shape, &order, |f, i| {
            let (mut from, mut conditions) = (i.to_vec(), Vec::new());
            for &axis in &padded {
                let (at, size) = (shifted(&i[axis], -(before[axis] as i64)), x.shape[axis]);
                from[axis] = match mode {
                    PadMode::Reflect => format!("ox_reflect({at}, {size})"),
                    PadMode::Edge => format!("ox_edge({at}, {size})"),
                    PadMode::Wrap => format!("ox_wrap({at}, {size})"),
                    PadMode::Constant => {
                        conditions.push(format!("ox_is_within({at}, {size})"));
                        at
                    }
                };
            }
            let (is_inside, to) = (conditions.join(" && "), y.at(i));
            match run.map(|axis| x.shape[axis]) {
                None if conditions.is_empty() => code!(f, "{to} = {};", source.at(&from)),
                None => code!(f, "{to} = {is_inside} ? {} : {filler};", source.at(&from)),
                Some(run) => {
                    code!(f, "{} *to = {};", type_of(x.dtype), y.pointer(i));
                    let (from, bytes) = (source.pointer(&from), run * size_of(x.dtype));
                    f.when(&conditions, |f| code!(f, "memcpy(to, {from}, {bytes});"));
                    if !conditions.is_empty() {
                        f.block("else", |f| {
                            f.each("c", &[run], |f, _| code!(f, "to[c] = {filler};"))
                        });
                    }
                }
            }
        });
        self.call_as("pad", f);
    }
}
