//! GroupNormalization. Its scale and bias are for each group at opset 18, and for each channel from 21.

use super::statistics::{Moments, channels, check_parameters};
use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{Identity, InstanceNormalization};

/// The operands are the data, the scale and the bias.
#[derive(Clone, Copy, Debug)]
pub struct GroupNormalization {
    pub groups: usize,
    pub epsilon: f32,
    /// The scale and the bias have one element for each group, and not for each channel.
    pub per_group: bool,
    /// The type of the statistics. They are never computed in less than single precision.
    pub stash: DType,
}

impl GroupNormalization {
    /// Makes each group one channel, has `normalise` work on that, and restores the shape.
    fn around<'f>(
        &self,
        inputs: &Terms<'f>,
        normalise: impl FnOnce(Term<'f>) -> Term<'f>,
    ) -> Result<Vec<Term<'f>>> {
        let (x, dims) = (inputs[0], inputs[0].dims()?);
        if x.fact().fixed_len() == Some(0) {
            return Ok(vec![x.apply(Identity, &[])]);
        }
        let groups = self.groups as i64;
        let row = Dim::product(&dims[1..]).number().map_or(-1, |len| len / groups);
        let wide = if self.stash == DType::F64 { x.cast(DType::F64) } else { x.widened() };
        let y = normalise(wide.reshape_to(&[0, groups, row])).reshape(&[x.shape()]).cast_like(x);
        if self.per_group {
            return Ok(vec![y]);
        }
        let [scale, bias] = [1, 2].map(|index| inputs[index].append_axes(dims.len() - 2));
        Ok(vec![y * scale + bias])
    }

    fn as_instances<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        // ONNX Runtime has no InstanceNormalization in double precision.
        let is_double = inputs[0].dtype()? == DType::F64 || self.stash == DType::F64;
        ensure!(!is_double, Unsupported, "it needs double precision");
        ensure!(self.groups <= 1 << 20, Unsupported, "there are too many groups");
        self.around(inputs, |rows| {
            let parameter = |(index, neutral): (usize, f32)| match self.per_group {
                true => inputs[index].cast_like(rows),
                false => rows.constant(Tensor::vector(vec![neutral; self.groups])),
            };
            let parameters = [(1, 1.0), (2, 0.0)].map(parameter);
            rows.apply(InstanceNormalization { epsilon: self.epsilon }, &parameters)
        })
    }

    fn spelled_out<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        self.around(inputs, |rows| {
            let moments = Moments::of(rows, &[2]);
            let normalised = moments.centred / moments.deviation(self.epsilon);
            let parameter = |index: usize| inputs[index].cast_like(rows).append_axes(1);
            if self.per_group { normalised * parameter(1) + parameter(2) } else { normalised }
        })
    }
}

impl Operator for GroupNormalization {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[
            formula!("an InstanceNormalization of the groups", as_instances),
            formula!("the means and deviations of each group", spelled_out),
        ]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let groups = node.int("num_groups").and_then(|groups| usize::try_from(groups).ok());
        Ok(GroupNormalization {
            groups: groups.filter(|&groups| groups > 0).ok_or_else(|| {
                fault!(Operands, "`num_groups` must be positive").at_attribute("num_groups", "")
            })?,
            epsilon: node.float("epsilon").unwrap_or(1e-5),
            per_group: node.opset < 21,
            stash: node.dtype("stash_type")?.unwrap_or(DType::F32),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.require_opset(21, "a GroupNormalization that is not deprecated")?;
        let mut operands = inputs.clone();
        if self.per_group {
            let channels = channels(b.fact(inputs[0]))?.size().filter(|&size| size <= 1 << 20);
            let channels = channels.ok_or_else(|| fault!(Undecided, "it needs the channels"))?;
            let group_of = |channel: usize| (channel * self.groups / channels) as i64;
            let groups: Vec<i64> = (0..channels).map(group_of).collect();
            let repeated = b.formula(inputs, |x| {
                Ok(vec![
                    x[0],
                    x[1].gather(0, x[0].ints(&groups)),
                    x[2].gather(0, x[0].ints(&groups)),
                ])
            })?;
            operands = repeated.into_iter().collect();
        }
        b.node("GroupNormalization", operands)
            .set("epsilon", self.epsilon)
            .set("num_groups", self.groups as i64)
            .set_some("stash_type", (self.stash != DType::F32).then_some(self.stash))
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (channels, groups) = (channels(inputs[0])?, self.groups);
        if channels.size().is_some_and(|channels| channels % groups != 0) {
            return Err(fault!(Operands, "{channels} channels do not divide into {groups} groups")
                .at_input(0, "")
                .at_attribute("num_groups", ""));
        }
        check_parameters(
            "GroupNormalization",
            inputs,
            &[if self.per_group { groups.into() } else { channels }],
        )?;
        Ok(vec![inputs[0].alike()])
    }
}
