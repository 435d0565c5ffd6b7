//! Operators that combine the elements along axes.

mod cum_sum;
mod reduce;
mod softmax;

pub use reduce::Reduction;

registry! {
    cum_sum: CumSum;
    reduce: Reduce [ReduceSum ReduceMean ReduceMax ReduceMin ReduceProd];
    softmax: Softmax;
}
