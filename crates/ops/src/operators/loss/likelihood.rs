//! NegativeLogLikelihoodLoss, and SoftmaxCrossEntropyLoss, which takes a LogSoftmax first.

use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{GatherElements, Reduction, Squeeze, Unary};

const NAMES: &[(&str, bool)] =
    &[("NegativeLogLikelihoodLoss", false), ("SoftmaxCrossEntropyLoss", true)];

const REDUCTIONS: &[(&str, Option<Reduction>)] =
    &[("mean", Some(Reduction::Mean)), ("sum", Some(Reduction::Sum)), ("none", None)];

/// The operands are scores `[batch, classes, sizes…]`, the labels and, optionally, the classes' weights.
#[derive(Clone, Copy, Debug)]
pub struct Loss {
    /// The scores are not yet the logarithms of probabilities.
    pub softmax: bool,
    /// A mean is weighted.
    pub reduction: Option<Reduction>,
    pub ignored_label: Option<i64>,
    /// The second output holds the logarithms.
    pub outputs: usize,
}

/// A LogSoftmax of the classes. Runtimes' own would round the small loss of a sure guess to 0.
fn log_probabilities(scores: Term) -> Term {
    let shifted = scores - scores.reduce(Reduction::Max, &[1]);
    let ones = (!shifted.less(0.0)).cast_like(scores);
    let others = (shifted.map(Unary::Exp) - ones).reduce(Reduction::Sum, &[1]);
    shifted - (others + (ones.reduce(Reduction::Sum, &[1]) - 1.0)).map(Unary::Log1p)
}

impl Loss {
    fn spelled_out<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let (mut scores, mut labels) = (inputs[0].widened(), inputs[1]);
        if self.softmax {
            scores = log_probabilities(scores);
        }
        let counts = self.ignored_label.map(|ignored| {
            labels = labels.cast(DType::I64);
            let counts = !labels.equal(labels.constant(Tensor::scalar(ignored)));
            labels = labels * counts.cast(DType::I64);
            counts
        });
        let picked = scores.apply(GatherElements { axis: 1 }, &[labels.unsqueeze(&[1])]);
        let mut losses = picked.apply(Squeeze, &[picked.ints(&[1])]) * -1.0;
        let mut weights = inputs.get(2).map(|weights| weights.widened().gather(0, labels));
        losses = weights.map_or(losses, |weights| losses * weights);
        if let Some(counts) = counts {
            // A product would keep the infinite loss of an ignored label, as NaN.
            let kept = |values: Term<'f>| values.number(0).unless(counts, values);
            weights = Some(weights.map_or_else(|| counts.cast_like(scores), kept));
            losses = kept(losses);
        }
        let loss = match (self.reduction, weights) {
            (Some(Reduction::Mean), Some(weights)) => {
                losses.collapse(Reduction::Sum, &[]) / weights.collapse(Reduction::Sum, &[])
            }
            (Some(reduction), _) => losses.collapse(reduction, &[]),
            (None, _) => losses,
        };
        Ok([loss, scores].iter().take(self.outputs).map(|y| y.cast_like(inputs[0])).collect())
    }
}

impl Operator for Loss {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("a gather of each label's score, and a reduction", spelled_out)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(Loss {
            softmax: node.member(NAMES),
            reduction: node.choice("reduction", REDUCTIONS)?,
            ignored_label: node.int("ignore_index"),
            outputs: node.output_count().max(1),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node(word_for(self.softmax, NAMES), inputs)
            .set_some("ignore_index", self.ignored_label)
            .set("reduction", word_for(self.reduction, REDUCTIONS))
            .outputs(self.outputs)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let scores = inputs[0];
        let mut each = scores.shape.clone();
        if let Some(each) = &mut each {
            ensure!(each.len() >= 2, Operands, "the scores need a batch axis and a class axis");
            let classes = each.remove(1);
            if inputs[1].contradicts(&Fact::new(None, each.clone())) {
                return Err(fault!(
                    Operands,
                    "the labels must have the shape {}",
                    show_shape(each)
                )
                .at_input(1, ""));
            }
            if inputs.get(2).is_some() {
                check_size(2, "the list of weights", &dims_of_rank(inputs, 2, 1)?[0], &classes)?;
            }
        }
        let shape = if self.reduction.is_some() { Some(Vec::new()) } else { each };
        Ok([Fact::new(scores.dtype, shape), scores.alike()]
            .into_iter()
            .take(self.outputs)
            .collect())
    }
}
