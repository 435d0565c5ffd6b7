//! Operators that run subgraphs.

mod branch;
mod repeat;
mod scan;
mod scan_batches;
mod state;

registry! {
    branch: If;
    repeat: Loop;
    scan: Scan;
}
