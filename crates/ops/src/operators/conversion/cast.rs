//! Cast. Before opset 6, `to` is the type's name.

use crate::Contents;
use crate::operators::prelude::*;

#[derive(Clone, Debug)]
pub struct Cast {
    pub to: DType,
    // These two matter only for 8-bit floats.
    saturate: bool,
    round_mode: &'static str,
}

const ROUND_MODES: &[(&str, &str)] = &[("up", "up"), ("down", "down"), ("nearest", "nearest")];

impl Cast {
    pub fn to(to: DType) -> Cast {
        Cast { to, saturate: true, round_mode: "up" }
    }
}

impl Operator for Cast {
    fn read(node: &mut Reader) -> Result<Self> {
        let named = node.text("to").and_then(|name| DType::from_name(&name.to_lowercase()));
        let to = named
            .or(node.dtype("to")?)
            .ok_or_else(|| fault!(Form, "`to` is not an element type").at_attribute("to", ""))?;
        Ok(Cast {
            to,
            saturate: node.flag("saturate").unwrap_or(true),
            round_mode: node.choice("round_mode", ROUND_MODES)?,
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let to_float8 = self.to.is_float() && self.to.bits() == Some(8);
        let is_fnuz = matches!(self.to, DType::F8E4M3Fnuz | DType::F8E5M2Fnuz);
        ensure!(
            !is_fnuz,
            Unsupported,
            "onnxsmith does not convert a Cast to {}, whose treatment of infinity changed at opset 24",
            self.to
        );
        b.node("Cast", inputs)
            .set("to", self.to)
            .set_some("saturate", to_float8.then_some(self.saturate))
            .set_some("round_mode", (self.to == DType::F8E8M0).then_some(self.round_mode))
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, cast) = (inputs[0], Fact::new(self.to, inputs[0].shape.clone()));
        Ok(vec![match &x.contents {
            // A size is taken to fit 32 bits; an element of a tensor is not.
            Contents::Sizes(sizes)
                if self.to == DType::I64 || sizes.iter().all(Dim::is_from_sizes) =>
            {
                cast.with_sizes(sizes.clone())
            }
            Contents::Constant(_) => cast,
            _ => cast.with_range(x.range().filter(|range| {
                x.dtype.is_some_and(|from| !from.is_float()) && range.fits(self.to)
            })),
        }])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        Ok(vec![inputs[0].cast(self.to)?])
    }
}
