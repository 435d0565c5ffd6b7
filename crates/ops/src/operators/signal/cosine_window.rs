//! HannWindow, HammingWindow and BlackmanWindow. Opset 29 gives Hamming's other coefficients.

use std::f64::consts::TAU;

use super::count;
use crate::formula::{Term, Terms, formula};
use crate::operators::Unary;
use crate::operators::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Taper {
    Hann,
    Hamming { alpha: f32, beta: f32 },
    Blackman,
}

const OLD_HAMMING: Taper = Taper::Hamming { alpha: 25.0 / 46.0, beta: 21.0 / 46.0 };

/// The operand is the size.
#[derive(Clone, Copy, Debug)]
pub struct CosineWindow {
    pub taper: Taper,
    /// It is the symmetric window of one more element, without the last.
    pub periodic: bool,
    pub dtype: DType,
}

impl CosineWindow {
    fn spelled_out<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let size = inputs[0].into_scalar();
        let is_double = self.dtype == DType::F64 || size.fact().tensor().is_some();
        let index = size.count_up().cast(if is_double { DType::F64 } else { DType::F32 });
        let angle = index * (TAU / (size.cast_like(index) - f64::from(!self.periodic)));
        let cosine = |times: f64| (angle * times).map(Unary::Cos);
        let y = match self.taper {
            Taper::Hann => 0.5 - cosine(1.0) * 0.5,
            Taper::Hamming { alpha, beta } => f64::from(alpha) - cosine(1.0) * f64::from(beta),
            Taper::Blackman => 0.42 - cosine(1.0) * 0.5 + cosine(2.0) * 0.08,
        };
        Ok(vec![y.cast(self.dtype)])
    }
}

impl Operator for CosineWindow {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("a sum of cosines", spelled_out)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let taper = match node.op_type() {
            "HannWindow" => Taper::Hann,
            "BlackmanWindow" => Taper::Blackman,
            _ if node.opset < 29 => OLD_HAMMING,
            _ => Taper::Hamming {
                alpha: node.float("alpha").unwrap_or(0.54),
                beta: node.float("beta").unwrap_or(0.46),
            },
        };
        let dtype = node.dtype("output_datatype")?.unwrap_or(DType::F32);
        Ok(CosineWindow { taper, periodic: node.flag("periodic").unwrap_or(true), dtype })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let node = match self.taper {
            Taper::Hann => b.node("HannWindow", inputs),
            Taper::Blackman => b.node("BlackmanWindow", inputs),
            old if old == OLD_HAMMING && b.opset() < 29 => b.node("HammingWindow", inputs),
            Taper::Hamming { alpha, beta } => {
                b.node("HammingWindow", inputs).set("alpha", alpha).set("beta", beta)
            }
        };
        node.set("output_datatype", self.dtype).set("periodic", self.periodic).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![Fact::new(self.dtype, vec![count(inputs, 0, "the size", 0)?])])
    }
}
