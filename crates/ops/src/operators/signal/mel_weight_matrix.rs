//! MelWeightMatrix. The standard does not say where its triangles lie: they are those of ONNX's
//! reference, whose corners are rounded down to whole bins.

use super::count;
use crate::formula::{Term, Terms, formula};
use crate::operators::Unary;
use crate::operators::prelude::*;

/// The operands are the number of bands, the DFT's length, the sample rate, and the lowest and the
/// highest frequency.
#[derive(Clone, Copy, Debug)]
pub struct MelWeightMatrix {
    pub dtype: DType,
}

impl MelWeightMatrix {
    fn spelled_out<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let [bands, length, rate, lowest, highest] =
            std::array::from_fn(|index| inputs[index].into_scalar().cast(DType::F64));
        // The mel scale, but for a factor that cancels.
        let [low, high] = [lowest, highest].map(|hertz| (hertz / 700.0 + 1.0).map(Unary::Log));
        let points = bands + 2.0;
        let mels = points.count_up() * ((high - low) / points);
        let hertz = lowest + (lowest + 700.0) * (mels.map(Unary::Exp) - 1.0);
        let corners = ((length + 1.0) * hertz / rate).floor().cast(DType::F32);
        let [left, peak, right] =
            [(0, -2), (1, -1), (2, i64::MAX)].map(|(a, b)| corners.slice(0, a, b));
        let bins = ((length / 2.0).floor() + 1.0).cast(DType::F32).count_up();
        let past_peak = bins.append_axes(1) - peak;
        let [rise, fall] = [peak - left, right - peak].map(|width| width.max(1.0));
        let weights = ((rise + past_peak) / rise).min((fall - past_peak) / fall).max(0.0);
        Ok(vec![weights.cast(self.dtype)])
    }
}

impl Operator for MelWeightMatrix {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("triangles between the bands' corners", spelled_out)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(MelWeightMatrix { dtype: node.dtype("output_datatype")?.unwrap_or(DType::F32) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("MelWeightMatrix", inputs).set("output_datatype", self.dtype).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let bins = count(inputs, 1, "the DFT's length", 1)?.floor_div(&2.into()) + 1;
        count(inputs, 2, "the sample rate", 1)?;
        check_single(inputs, 3..5)?;
        for index in 3..5 {
            if inputs[index].scalar().is_some_and(|hertz| hertz < 0.0) {
                return Err(fault!(Operands, "a frequency cannot be negative").at_input(index, ""));
            }
        }
        Ok(vec![Fact::new(self.dtype, vec![bins, count(inputs, 0, "the number of bands", 0)?])])
    }
}
