//! Attention and the other operators of transformers.

registry! {}
