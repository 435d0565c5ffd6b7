//! The operators of two broadcast operands: arithmetic, comparisons and logic.
//!
//! Before opset 7 they broadcast only on request, by the rules in [`Broadcast`].

use super::{alignment, bitwise, logic, power, remainder};
use crate::operators::Arithmetic::{self, *};
use crate::operators::Broadcast;
use crate::operators::prelude::*;

const NAMES: &[(&str, Arithmetic)] = &[
    ("Add", Add),
    ("Sub", Sub),
    ("Mul", Mul),
    ("Div", Div),
    ("Pow", Pow),
    ("Equal", Equal),
    ("Less", Less),
    ("Greater", Greater),
    ("LessOrEqual", LessOrEqual),
    ("GreaterOrEqual", GreaterOrEqual),
    ("And", And),
    ("Or", Or),
    ("Xor", Xor),
    ("Mod", Mod),
    ("Mod", Rem),
    ("BitwiseAnd", BitwiseAnd),
    ("BitwiseOr", BitwiseOr),
    ("BitwiseXor", BitwiseXor),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Binary {
    pub function: Arithmetic,
    pub broadcast: Broadcast,
}

impl Binary {
    pub const ADD: Binary = Binary::new(Add);
    pub const SUB: Binary = Binary::new(Sub);
    pub const MUL: Binary = Binary::new(Mul);
    pub const DIV: Binary = Binary::new(Div);
    pub const POW: Binary = Binary::new(Pow);
    pub const MOD: Binary = Binary::new(Mod);
    pub const REM: Binary = Binary::new(Rem);
    pub const EQUAL: Binary = Binary::new(Equal);
    pub const LESS: Binary = Binary::new(Less);
    pub const GREATER: Binary = Binary::new(Greater);
    pub const LESS_OR_EQUAL: Binary = Binary::new(LessOrEqual);
    pub const GREATER_OR_EQUAL: Binary = Binary::new(GreaterOrEqual);
    pub const AND: Binary = Binary::new(And);
    pub const OR: Binary = Binary::new(Or);

    pub const fn new(function: Arithmetic) -> Binary {
        Binary { function, broadcast: Broadcast::Numpy }
    }

    /// The operands, lined up for NumPy's rule.
    pub(super) fn aligned(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<[ValueId; 2]> {
        let missing = self.broadcast.missing_axes(b.fact(inputs[0]), b.fact(inputs[1]))?;
        Ok([inputs[0], b.append_axes(inputs[1], missing)?])
    }
}

pub(super) const ONE_RANK: Expansion<Binary> = Expansion {
    name: "the same on operands of one rank",
    build: |operator, b, inputs| {
        let operands = operator.aligned(b, inputs)?.into();
        alignment::of_one_rank(&Binary::new(operator.function), b, &operands)
    },
};

pub(super) const ONE_SHAPE: Expansion<Binary> = Expansion {
    name: "the same on operands of one shape",
    build: |operator, b, inputs| {
        let operands = operator.aligned(b, inputs)?.into();
        alignment::of_one_shape(&Binary::new(operator.function), b, &operands)
    },
};

impl Operator for Binary {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        match self.function {
            Less | Greater | LessOrEqual | GreaterOrEqual | Equal | And | Or | Xor => {
                logic::expansions(self.function)
            }
            Pow => power::WAYS,
            Mod | Rem => remainder::WAYS,
            BitwiseAnd | BitwiseOr | BitwiseXor => bitwise::WAYS,
            Div => &[ONE_RANK, ONE_SHAPE, remainder::BY_SIGN],
            _ => &[ONE_RANK, ONE_SHAPE],
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let function = if node.flag("fmod") == Some(true) { Rem } else { node.member(NAMES) };
        Ok(Binary { function, broadcast: Broadcast::read(node) })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let operands = self.aligned(b, inputs)?;
        if self.function == Mod && b.fact(inputs[0]).dtype.is_some_and(DType::is_float) {
            b.require_opset(28, "a Mod of floats that takes the divisor's sign")?;
        }
        b.node(word_for(self.function, NAMES), operands)
            .set_flag("fmod", self.function == Rem)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let shape = self.broadcast.shape(inputs[0], inputs[1])?;
        Ok(vec![self.function.deduce(inputs[0], inputs[1], shape)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let missing = self.broadcast.missing_axes(job.inputs[0], job.inputs[1])?;
        let second = inputs[1].reshape(&[inputs[1].shape(), &vec![1; missing]].concat())?;
        Ok(vec![self.function.apply(&inputs[0], &second, &job.shape(0)?)?])
    }
}
