//! Loss functions.

registry! {}
