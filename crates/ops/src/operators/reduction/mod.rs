//! Operators that combine the elements along axes.

mod arg_extreme;
mod combine;
mod cum_sum;
mod reduce;
mod softmax;
mod top_k;

pub use combine::Reduction;

registry! {
    arg_extreme: ArgExtreme [ArgMax ArgMin];
    cum_sum: CumSum;
    reduce: Reduce [
        ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd
        ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceSumSquare
    ];
    softmax: Softmax, LogSoftmax, Hardmax;
    top_k: TopK;
}
