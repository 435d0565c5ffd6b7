//! ArgMax and ArgMin. They can prefer the last of equal elements from opset 12.

use crate::operators::prelude::*;
use crate::operators::{Binary, Slice, Unary, compose, ranks};

const NAMES: &[(&str, bool)] = &[("ArgMax", true), ("ArgMin", false)];

/// NaN wins over every number, as in NumPy.
#[derive(Clone, Copy, Debug)]
pub struct ArgExtreme {
    pub largest: bool,
    pub axis: i64,
    pub keep_axis: bool,
    /// Of equal elements the last wins, and not the first.
    pub last: bool,
}

impl ArgExtreme {
    pub(super) fn max(axis: i64) -> ArgExtreme {
        ArgExtreme { largest: true, axis, keep_axis: true, last: false }
    }

    fn of_negated(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        ensure!(b.fact(inputs[0]).known_dtype()?.is_float(), Unsupported, "an integer could wrap");
        let negated = b.add(Unary::Neg, inputs)?;
        b.add_all(ArgExtreme { largest: !self.largest, ..*self }, [negated])
    }

    fn giving_a_matrix(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let (shape, kept) =
            (ranks::result_shape(b, self, inputs)?, ArgExtreme { keep_axis: true, ..*self });
        if b.fact(inputs[0]).rank()? == 1 {
            return ranks::on_one_row(b, self, inputs, |b, row| {
                b.add(ArgExtreme { axis: 1, ..kept }, row)
            });
        }
        ensure!(!self.keep_axis, Unsupported, "it keeps its axis already");
        let found = b.add(kept, inputs)?;
        Ok(vec![ranks::reshape_as(b, found, &shape)?])
    }

    fn as_first_of_reversed(
        &self,
        b: &mut Builder,
        inputs: &Operands<ValueId>,
    ) -> Result<Vec<ValueId>> {
        let [start, end, axes, step] =
            [-1, i64::MIN, self.axis, -1].map(|number| b.ints(&[number]));
        let reversed = b.add(Slice, [inputs[0], start, end, axes, step])?;
        let from_end = b.add(ArgExtreme { last: false, ..*self }, [reversed])?;
        let size = compose::size(b, inputs[0], self.axis)?;
        let last = b.with_scalar(Binary::SUB, size, 1)?;
        b.add_all(Binary::SUB, [last, from_end])
    }
}

impl Operator for ArgExtreme {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        match self.last {
            true => &[Expansion {
                name: "the first extreme of the reversed axis",
                build: Self::as_first_of_reversed,
            }],
            false => &[
                Expansion {
                    name: "an extreme that keeps its axis, and a Reshape",
                    build: Self::giving_a_matrix,
                },
                Expansion {
                    name: "the opposite extreme of the negated elements",
                    build: Self::of_negated,
                },
            ],
        }
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(ArgExtreme {
            largest: node.member(NAMES),
            axis: node.int("axis").unwrap_or(0),
            keep_axis: node.flag("keepdims").unwrap_or(true),
            last: node.flag("select_last_index").unwrap_or(false),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let axis = b.axis(self.axis, inputs[0])?;
        b.node(word_for(self.largest, NAMES), inputs)
            .set("axis", axis)
            .set("keepdims", self.keep_axis)
            .set_flag("select_last_index", self.last)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (axis, mut shape) = (inputs[0].axis(self.axis)?, inputs[0].dims()?.to_vec());
        let size = shape.remove(axis);
        if size == Dim::ZERO && shape.iter().all(|dim| dim.differs(&Dim::ZERO)) {
            return Err(
                fault!(Operands, "axis {axis} is empty, so it has no extreme").at_input(0, "")
            );
        }
        if self.keep_axis {
            shape.insert(axis, Dim::ONE);
        }
        let range =
            size.number().map(|size| crate::Interval { min: 0.0, max: (size - 1).max(0) as f64 });
        Ok(vec![Fact::new(DType::I64, shape).with_range(range)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (_, len, inner) = walk::around(inputs[0].shape(), job.inputs[0].axis(self.axis)?);
        let keys = walk::sort_keys(&inputs[0])?;
        let score = |key: i128| if self.largest || key == walk::NAN_KEY { key } else { -key };
        let winners = keys.chunks_exact(len * inner).flat_map(|block| {
            (0..inner).filter_map(move |first| {
                (0..len as i64).max_by_key(|&at| {
                    (score(block[at as usize * inner + first]), if self.last { at } else { -at })
                })
            })
        });
        Ok(vec![Tensor::new(&job.shape(0)?, winners.collect())?])
    }
}
