//! Operators that combine the elements along axes.

mod arg_extreme;
mod combine;
mod cumulative;
mod reduce;
mod running;
mod softmax;
mod top_k;

pub use combine::Reduction;

registry! {
    arg_extreme: ArgExtreme [ArgMax ArgMin];
    cumulative: CumSum, CumProd, LogCumSumExp;
    reduce: Reduce [
        ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd
        ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare
    ];
    softmax: Softmax, LogSoftmax, Hardmax;
    top_k: TopK;
}
