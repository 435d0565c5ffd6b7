//! Loops over floats, a vector at a time. Where the compiler has none, a vector is one float.

use onnxsmith_kernels::Activation;
use onnxsmith_tensor::DType;

use super::moves::aligned;
use super::program::Program;
use super::routine::{Routine, code};
use super::scalar::float;
use super::view::View;

/// Every vector's length divides this.
pub(super) const PANEL: usize = 16;

/// A loop over one axis. Its index is `c`.
pub(super) struct Lanes {
    len: usize,
}

impl Lanes {
    pub(super) fn load(&self, pointer: &str) -> String {
        match self.len % PANEL {
            0 => format!("ox_load({pointer})"),
            _ => format!("ox_load_some({pointer}, {} - c, 0)", self.len),
        }
    }

    pub(super) fn store(&self, f: &mut Routine, pointer: &str, value: &str) {
        match self.len % PANEL {
            0 => code!(f, "ox_store({pointer}, {value});"),
            _ => code!(f, "ox_store_some({pointer}, {} - c, {value});", self.len),
        }
    }
}

impl Routine {
    pub(super) fn each_vector(&mut self, len: usize, body: impl FnOnce(&mut Routine, &Lanes)) {
        self.block(&format!("for (ptrdiff_t c = 0; c < {len}; c += OX_LANES)"), |f| {
            body(f, &Lanes { len })
        });
    }
}

impl Program {
    /// Like `map`, on vectors.
    pub(super) fn map_lanes(
        &mut self,
        shape: &[usize],
        inputs: &[View],
        formula: impl FnOnce(&mut Routine, &[String]) -> String,
    ) -> View {
        let out = self.make_like(DType::F32, shape, inputs);
        let (views, mut f) = (aligned(inputs, &out), Routine::default());
        let (result, inputs) = views.split_last().expect("the result is among them");
        let arrays: Vec<_> =
            (0..).zip(inputs).map(|(n, view)| f.read(&format!("x{n}"), view)).collect();
        let y = f.write("y", result);
        let (&len, outer) = result.shape.split_last().expect("one axis always stays");
        f.each("i", outer, |f, i| {
            f.each_vector(len, |f, lanes| {
                let at = [i, &["c".to_owned()]].concat();
                let variables: Vec<_> = (0..inputs.len()).map(|n| format!("v{n}")).collect();
                for (array, variable) in arrays.iter().zip(&variables) {
                    let value = match array.strides[outer.len()] {
                        0 => format!("ox_splat({})", array.at(&at)),
                        1 => lanes.load(&array.pointer(&at)),
                        step => format!("ox_gather({}, {step}, {len} - c)", array.pointer(&at)),
                    };
                    code!(f, "ox_vector {variable} = {value};");
                }
                let value = formula(f, &variables);
                lanes.store(f, &y.pointer(&at), &value);
            });
        });
        self.call(f);
        out
    }

    /// The view must have no gaps.
    pub(super) fn activate_in_place(&mut self, view: &View, activation: Activation) {
        let mut f = Routine::default();
        f.write("y", view);
        f.each_vector(view.len(), |f, lanes| {
            code!(f, "ox_vector v = {};", lanes.load("&y[c]"));
            lanes.store(f, "&y[c]", &activated(activation, "v"));
        });
        self.call_as("activate", f);
    }
}

/// A function of a vector variable.
pub(super) fn activated(activation: Activation, x: &str) -> String {
    let gate = |alpha, beta| format!("ox_clamp({x} * {} + {}, 0, 1)", float(alpha), float(beta));
    match activation {
        Activation::Identity => x.to_owned(),
        Activation::Relu => format!("ox_if_less({x}, ox_splat(0), ox_splat(0), {x})"),
        Activation::Clamp { min, max } => format!("ox_clamp({x}, {}, {})", float(min), float(max)),
        Activation::LeakyRelu { alpha } => {
            format!("ox_if_less({x}, ox_splat(0), {x} * {}, {x})", float(alpha))
        }
        Activation::HardSigmoid { alpha, beta } => gate(alpha, beta),
        Activation::HardSwish => format!("{x} * {}", gate(1.0 / 6.0, 0.5)),
        Activation::Sigmoid => format!("ox_sigmoid({x})"),
        Activation::Swish => format!("{x} * ox_sigmoid({x})"),
        Activation::Tanh => format!("ox_tanh({x})"),
        Activation::Erf => format!("ox_erf({x})"),
        Activation::Exp => format!("ox_exp({x})"),
        Activation::Gelu => format!("ox_gelu({x})"),
        Activation::GeluTanh => format!("ox_gelu_tanh({x})"),
        Activation::Quantize { step, min, max } => {
            format!("ox_quantize({x}, {}, {}, {})", float(step), float(min), float(max))
        }
    }
}
