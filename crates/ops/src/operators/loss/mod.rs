//! Loss functions.

mod likelihood;

registry! {
    likelihood: Loss [NegativeLogLikelihoodLoss SoftmaxCrossEntropyLoss];
}
