//! Sequences and optionals.

registry! {}
