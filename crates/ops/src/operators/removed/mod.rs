//! Operators that old exporters wrote, and that the standard no longer has.

registry! {}
