//! Operators on strings.

registry! {}
