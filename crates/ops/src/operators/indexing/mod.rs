//! Operators that find, take or put elements by index.

mod gather;
mod non_zero;
mod scatter;

registry! {
    gather: Gather, GatherElements, GatherND;
    non_zero: NonZero;
    scatter: ScatterND;
}
