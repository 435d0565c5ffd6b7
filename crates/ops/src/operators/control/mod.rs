//! Operators that run subgraphs.

registry! {}
