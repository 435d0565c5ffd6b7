//! Recurrent layers.

registry! {}
