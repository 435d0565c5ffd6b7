//! Cast and CastLike. Before opset 6, Cast's `to` is the type's name.
//!
//! Until opset 23, the standard has a saturating cast make NaN of infinity in the FNUZ types. No
//! runtime does, so infinity becomes the largest number at every opset.

use onnxsmith_tensor::{Direction, Rounding};

use super::numerals;
use crate::Contents;
use crate::builder::NodeBuilder;
use crate::operators::prelude::*;
use crate::operators::{Binary, Unary};

const DIRECTIONS: &[(&str, Direction)] =
    &[("up", Direction::Up), ("down", Direction::Down), ("nearest", Direction::Nearest)];

fn read_rounding(node: &Reader) -> Result<Rounding> {
    let saturate = node.flag("saturate").unwrap_or(true);
    Ok(Rounding { saturate, direction: node.choice("round_mode", DIRECTIONS)? })
}

/// Sets the attributes that may matter for the type, and are not the defaults.
fn write_rounding<'b, 'a>(
    node: NodeBuilder<'b, 'a>,
    Rounding { saturate, direction }: Rounding,
    to: Option<DType>,
) -> NodeBuilder<'b, 'a> {
    let overflows = !saturate && to.is_none_or(|to| to.is_float() && to.bits() == Some(8));
    let is_directed = direction != Direction::Up && to.is_none_or(|to| to == DType::F8E8M0);
    node.set_some("round_mode", is_directed.then(|| word_for(direction, DIRECTIONS)))
        .set_some("saturate", overflows.then_some(false))
}

pub(super) fn required_type(to: Option<DType>) -> Result<DType> {
    to.ok_or_else(|| fault!(Form, "`to` is not an element type").at_attribute("to", ""))
}

#[derive(Clone, Debug)]
pub struct Cast {
    pub to: DType,
    pub rounding: Rounding,
}

impl Cast {
    pub fn to(to: DType) -> Cast {
        Cast { to, rounding: Rounding::default() }
    }

    /// A float that is out of range has no defined result either way.
    fn through_int64(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let wide = b.cast(inputs[0], DType::I64)?;
        b.add_all(self.clone(), [wide])
    }

    fn as_comparison(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if b.fact(inputs[0]).known_dtype()? == DType::Bool {
            return Ok(vec![inputs[0]]);
        }
        let is_zero = b.with_scalar(Binary::EQUAL, inputs[0], 0)?;
        b.add_all(Unary::Not, [is_zero])
    }
}

impl Operator for Cast {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        match self.to {
            DType::Bool => &[Expansion { name: "Not(Equal(x, 0))", build: Self::as_comparison }],
            DType::I8 | DType::I32 => {
                &[Expansion { name: "a Cast by way of int64", build: Self::through_int64 }]
            }
            _ => &[],
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let named = node.text("to").and_then(|name| DType::from_name(&name.to_lowercase()));
        Ok(Cast { to: required_type(named.or(node.dtype("to")?))?, rounding: read_rounding(node)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let node = write_rounding(b.node("Cast", inputs), self.rounding, Some(self.to));
        node.set("to", self.to).finish()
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
            _ => {
                let from = x.dtype.filter(|from| !from.is_float());
                let range = from.and_then(|from| x.range().or(crate::widen::whole_range(from)));
                cast.with_range(range.filter(|range| range.fits(self.to)))
            }
        }])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        Ok(vec![match (x.dtype(), self.to) {
            (DType::String, DType::String) => x.clone(),
            (DType::String, to) => numerals::parse(x, to)?.cast_rounding(to, self.rounding)?,
            (_, DType::String) => numerals::print(x)?,
            (_, to) => x.cast_rounding(to, self.rounding)?,
        }])
    }

    fn dispute(&self, inputs: &Operands<&Fact>) -> Option<&'static str> {
        let (min, max) = self.to.integer_range()?;
        let floats = inputs[0].tensor().filter(|x| x.dtype().is_float())?.to_vec::<f64>().ok()?;
        let fits = |x: &f64| (min as f64..(max + 1) as f64).contains(&x.trunc());
        (!floats.iter().all(fits)).then_some("a float that the integer type does not hold")
    }
}

/// Casts the first operand to the element type of the second.
#[derive(Clone, Copy, Debug, Default)]
pub struct CastLike {
    pub rounding: Rounding,
}

impl CastLike {
    fn as_cast(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.add_all(
            Cast { to: b.fact(inputs[1]).known_dtype()?, rounding: self.rounding },
            [inputs[0]],
        )
    }
}

impl Operator for CastLike {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion { name: "a Cast to the second operand's type", build: Self::as_cast }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(CastLike { rounding: read_rounding(node)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let to = b.fact(inputs[1]).dtype;
        write_rounding(b.node("CastLike", inputs), self.rounding, to).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        match inputs[1].dtype {
            Some(to) => (&Cast { to, rounding: self.rounding } as &dyn crate::AnyOperator)
                .deduce(&[inputs[0]].into()),
            None => Ok(vec![Fact::new(None, inputs[0].shape.clone())]),
        }
    }
}
