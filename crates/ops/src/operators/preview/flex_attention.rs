//! FlexAttention: attention whose scores and probabilities pass through subgraphs.

use onnxsmith_graph::BodyId;

use crate::BodyFacts;
use crate::operators::prelude::*;
use crate::operators::{Binary, MatMul, Softmax, Transpose, data};

/// The operands are queries, keys and values, each `[batch, heads, length, size]`.
#[derive(Clone, Copy, Debug)]
pub struct FlexAttention {
    scale: Option<f32>,
    precision: Option<DType>,
    on_scores: Option<BodyId>,
    on_probabilities: Option<BodyId>,
}

impl FlexAttention {
    /// The Facts of the scores and of the output.
    fn facts(&self, inputs: &Operands<&Fact>) -> Result<[Fact; 2]> {
        let shape = |index: usize| match inputs[index]
            .shape
            .clone()
            .unwrap_or_else(|| unknown_shape(4))
            .try_into()
        {
            Ok(shape) => Ok::<[Dim; 4], _>(shape),
            Err(_) => Err(fault!(Operands, "this operand must have 4 axes").at_input(index, "")),
        };
        let ([batch, heads, queries, size], keys, values) = (shape(0)?, shape(1)?, shape(2)?);
        let shares = heads
            .size()
            .zip(keys[1].size())
            .is_none_or(|(all, own)| all.checked_rem(own) == Some(0));
        if batch.differs(&keys[0]) || size.differs(&keys[3]) || !shares {
            return Err(fault!(Operands, "the keys do not fit the queries")
                .at_input(1, "")
                .at_input(0, ""));
        }
        if (0..3).any(|axis| keys[axis].differs(&values[axis])) {
            return Err(fault!(Operands, "the values do not fit the keys")
                .at_input(2, "")
                .at_input(1, ""));
        }
        let widened = inputs[0].dtype.map(|own| if own == DType::F64 { own } else { DType::F32 });
        let ending_in =
            |last: &Dim| vec![batch.clone(), heads.clone(), queries.clone(), last.clone()];
        Ok([
            Fact::new(self.precision.or(widened), ending_in(&keys[2])),
            inputs[0].reshaped(ending_in(&values[3])),
        ])
    }
}

fn check_kept(given: &Fact, results: &[Fact]) -> Result<()> {
    let is_kept = matches!(results, [result] if !result.contradicts(given));
    ensure!(is_kept, Operands, "its subgraph must give one tensor, of type {given}");
    Ok(())
}

fn modified(body: Option<BodyId>, given: Tensor, scope: &mut dyn Scope) -> Result<Tensor> {
    let Some(body) = body else { return Ok(given) };
    let results = scope.run(body, vec![given.clone().into()])?;
    check_kept(&Fact::constant(given), &results.iter().map(Fact::of_datum).collect::<Vec<_>>())?;
    data::tensor(&results[0]).cloned()
}

impl Operator for FlexAttention {
    const ON_DATA: bool = true;

    fn read(node: &mut Reader) -> Result<Self> {
        let precision = node.dtype("softmax_precision")?;
        ensure!(
            precision.is_none_or(DType::is_float),
            Form,
            "`softmax_precision` must be a float type"
        );
        Ok(FlexAttention {
            scale: node.float("scale"),
            precision,
            on_scores: node.body("score_mod"),
            on_probabilities: node.body("prob_mod"),
        })
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let [_, output] = self.facts(inputs)?;
        Ok(vec![output])
    }

    fn infer_with(
        &self,
        inputs: &Operands<&Fact>,
        bodies: &mut dyn BodyFacts,
    ) -> Result<Vec<Fact>> {
        let [scores, output] = self.facts(inputs)?;
        for body in self.on_scores.into_iter().chain(self.on_probabilities) {
            check_kept(&scores, &bodies.infer(body, vec![scores.clone()])?)?;
        }
        Ok(vec![output])
    }

    fn eval_data(&self, inputs: &Operands<Datum>, scope: &mut dyn Scope) -> Result<Vec<Datum>> {
        let [queries, keys, values] = [0, 1, 2].map(|index| data::tensor(&inputs[index]));
        let (queries, keys, values) = (queries?, keys?, values?);
        let [scores, output] = self.facts(&inputs.map(Fact::of_datum).map(|fact| fact))?;
        let shape_of = |fact: &Fact| fact.fixed_shape().expect("the operands are constant");
        let (precision, key_heads) = (scores.known_dtype()?, keys.shape()[1]);
        // The queries of all heads that share their keys become the rows of one matrix.
        let grouped = |x: &Tensor| {
            let shape = x.shape();
            x.reshape(&[shape[0], key_heads, shape[1] / key_heads * shape[2], shape[3]])
        };

        let scale = self.scale.map_or((queries.shape()[3] as f64).sqrt().recip(), f64::from);
        let context = scope.context();
        let scaled = |x: &Tensor, factor: f64| {
            data::apply(Binary::MUL, [x.clone(), Tensor::scalar(factor).cast(x.dtype())?], &context)
        };
        let root = scale.abs().sqrt();
        let turned = data::apply(Transpose::swapping(4, 2, 3), [scaled(keys, root)?], &context)?;
        let rows = grouped(&scaled(queries, root.copysign(scale))?)?;
        let products = data::apply(MatMul, [rows, turned], &context)?;
        let products = products.cast(precision)?.reshape(&shape_of(&scores))?;

        let scores = modified(self.on_scores, products, scope)?;
        let softmax = Softmax { axis: -1, flatten: false };
        let probabilities = data::apply(softmax, [scores], &scope.context())?;
        let probabilities = modified(self.on_probabilities, probabilities, scope)?;
        let factors = [grouped(&probabilities)?, values.cast(precision)?];
        let mixed = data::apply(MatMul, factors, &scope.context())?;
        Ok(vec![mixed.cast(values.dtype())?.reshape(&shape_of(&output))?.into()])
    }
}
