//! DepthToSpace and SpaceToDepth. The order `CRD` came at opset 11 for one, and at 28 for the other.

use crate::operators::prelude::*;
use crate::operators::{Binary, Transpose, compose};

const NAMES: &[(&str, bool)] = &[("DepthToSpace", true), ("SpaceToDepth", false)];
const ORDERS: &[(&str, bool)] = &[("DCR", false), ("CRD", true)];

/// Moves square blocks of pixels out of the channels, or into them.
#[derive(Clone, Copy, Debug)]
pub struct Blocks {
    pub to_space: bool,
    pub size: i64,
    /// The pixels of one block are neighbouring channels.
    pub adjacent: bool,
}

impl Blocks {
    fn as_transpose(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let x = inputs[0];
        ensure!(b.fact(x).rank()? == 4, Operands, "it takes a batch of images");
        let [side, area] = [self.size, self.size * self.size].map(|size| b.ints(&[size]));
        let mut size = |axis| compose::sizes(b, x, [axis]);
        let [batch, mut depth, mut height, mut width] = [size(0)?, size(1)?, size(2)?, size(3)?];
        let (of_depth, of_space) =
            if self.to_space { (Binary::DIV, Binary::MUL) } else { (Binary::MUL, Binary::DIV) };
        let result = [
            batch,
            b.add(of_depth, [depth, area])?,
            b.add(of_space, [height, side])?,
            b.add(of_space, [width, side])?,
        ];
        if self.to_space {
            depth = result[1];
        } else {
            (height, width) = (result[2], result[3]);
        }
        // The six axes as they stand in space, and the order in which they stand in depth.
        let in_space = [batch, depth, height, side, width, side];
        let in_depth: [i64; 6] =
            if self.adjacent { [0, 1, 3, 5, 2, 4] } else { [0, 3, 5, 1, 2, 4] };
        let (split, order) = if self.to_space {
            let mut back = [0, 1, 2, 3, 4, 5];
            back.sort_by_key(|&place| in_depth[place as usize]);
            (in_depth.map(|axis| in_space[axis as usize]), back)
        } else {
            (in_space, in_depth)
        };
        let (split, result) = (compose::join(b, split)?, compose::join(b, result)?);
        let blocks = compose::reshape(b, x, split)?;
        let moved = b.add(Transpose { order: Some(order.to_vec()) }, [blocks])?;
        Ok(vec![compose::reshape(b, moved, result)?])
    }
}

impl Operator for Blocks {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[Expansion {
            name: "a Transpose of blocks between two Reshapes",
            build: Self::as_transpose,
        }]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let size = node.int("blocksize").unwrap_or(0);
        if !(1..=i32::MAX.into()).contains(&size) {
            return Err(fault!(Operands, "a block cannot have the size {size}")
                .at_attribute("blocksize", ""));
        }
        Ok(Blocks { to_space: node.member(NAMES), size, adjacent: node.choice("mode", ORDERS)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node(word_for(self.to_space, NAMES), inputs)
            .set("blocksize", self.size)
            .set_some("mode", self.adjacent.then(|| word_for(true, ORDERS)))
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (x, side, area) = (inputs[0], self.size, self.size * self.size);
        let Ok(dims) = x.dims() else { return Ok(vec![x.reshaped(unknown_shape(4))]) };
        let [batch, depth, height, width] = dims else {
            return Err(fault!(Operands, "{x} does not have 4 axes").at_input(0, ""));
        };
        let divided = |size: &Dim, divisor: i64| match size.number() {
            Some(size) if size % divisor != 0 => {
                let fault = fault!(Operands, "the size {size} is no multiple of {divisor}");
                Err(fault.at_input(0, "").at_attribute("blocksize", ""))
            }
            _ => Ok(size.floor_div(&divisor.into())),
        };
        let shape = if self.to_space {
            [batch.clone(), divided(depth, area)?, height * side, width * side]
        } else {
            [batch.clone(), depth * area, divided(height, side)?, divided(width, side)?]
        };
        Ok(vec![x.reshaped(shape.map(Dim::into_size).to_vec())])
    }

    fn moved_operands(&self) -> Positions<usize> {
        0..1
    }
}
