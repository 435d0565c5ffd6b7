//! Fourier transforms and their windows.

registry! {}
