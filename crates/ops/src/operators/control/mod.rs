//! Operators that run subgraphs.

mod branch;
mod repeat;
mod scan;
mod scan_batches;
mod state;

pub use scan::Sweep;

registry! {
    branch: If;
    repeat: Loop;
    scan: Scan;
}
