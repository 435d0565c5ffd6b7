//! A few bytes of file can describe any amount of work. These say where that ends.

use std::fmt;
use std::sync::OnceLock;

pub struct Limit {
    pub flag: &'static str,
    /// The environment variable, which the library and the Python package follow too.
    pub variable: &'static str,
    pub help: &'static str,
    pub default: usize,
    unit: &'static str,
    highest: usize,
    value: OnceLock<usize>,
}

macro_rules! limits {
    ($($(#[doc = $help:literal])+ $name:ident $flag:literal = $default:expr, $unit:literal, up to $highest:expr;)*) => {
        $(
            $(#[doc = $help])+
            pub static $name: Limit = Limit {
                flag: $flag,
                variable: concat!("ONNXSMITH_MAX_", stringify!($name)),
                help: concat!($($help),+).trim_ascii(),
                default: $default,
                unit: $unit,
                highest: $highest,
                value: OnceLock::new(),
            };
        )*
        pub static ALL: &[&Limit] = &[$(&$name),*];
    };
}

/// Leaves room for the sums and the small multiples that are made of a limit.
const ANY: usize = usize::MAX >> 8;

limits! {
    /// The levels of subgraphs and of types. Calls of functions may go four times as deep
    NESTING "max-nesting" = 64, "levels", up to 256;
    /// The size of one computed tensor. Verification and folding stop at a quarter of it
    TENSOR_BYTES "max-tensor-bytes" = 8usize.saturating_mul(1 << 30), "bytes", up to ANY;
    /// The nodes that a model's functions expand to
    INLINED_NODES "max-inlined-nodes" = 1 << 21, "nodes", up to ANY;
    /// The passes through subgraphs in one run
    LOOP_PASSES "max-loop-passes" = 1 << 22, "iterations", up to ANY;
    /// The nodes in all passes of a loop that is written out
    UNROLLED_NODES "max-unrolled-nodes" = 20_000, "nodes", up to ANY;
    /// The steps of an RNN, GRU or LSTM that is written out
    UNROLLED_STEPS "max-unrolled-steps" = 256, "steps", up to ANY;
    /// The elements of a sparse tensor when dense, beyond 1,024 for each stored one
    SPARSE_ELEMENTS "max-sparse-elements" = 1 << 22, "elements", up to ANY;
    /// How many times its packed size an entry of over 64 MiB in a .pt2 archive may have
    INFLATION "max-inflation" = 200, "times its packed size", up to ANY;
}

impl Limit {
    pub fn get(&self) -> usize {
        *self.value.get_or_init(|| {
            let given = std::env::var(self.variable).ok();
            given.and_then(|text| self.parse(&text).ok()).unwrap_or(self.default)
        })
    }

    /// It has no effect once the limit has been used.
    pub fn set(&self, value: usize) {
        _ = self.value.set(value);
    }

    /// A number, which may end in K, M, G or T for a power of 1,024.
    pub fn parse(&self, text: &str) -> Result<usize, String> {
        let digits = text.trim_end_matches(char::is_alphabetic);
        let suffix = text[digits.len()..].to_uppercase();
        let prefix = suffix.trim_end_matches("IB").trim_end_matches('B');
        let power = ["", "K", "M", "G", "T"].iter().position(|&it| it == prefix);
        let factor = power.and_then(|power| 1024usize.checked_pow(power as u32));
        let value = digits.trim().parse::<usize>().ok().and_then(|it| it.checked_mul(factor?));
        value.filter(|it| (1..=self.highest).contains(it)).ok_or_else(|| match self.highest {
            ANY => "it takes a positive number, as in 500, 64K or 16G".to_owned(),
            highest => format!("it takes a number from 1 to {highest}"),
        })
    }

    /// Like its text, where another amount follows from it.
    pub fn at(&self, amount: usize) -> String {
        format!("the limit of {amount} {} (--{})", self.unit, self.flag)
    }
}

impl fmt::Display for Limit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.at(self.get()))
    }
}

/// For the runs that nobody has asked for, which keep several tensors of each size.
pub fn incidental_tensor_bytes() -> usize {
    TENSOR_BYTES.get() / 4
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_are_read_as_people_write_them() {
        for text in ["2097152", "2M", "2048k", "2 MiB", "2mb"] {
            assert_eq!(TENSOR_BYTES.parse(text), Ok(2 << 20), "{text}");
        }
        for text in ["", "0", "-1", "1.5G", "2X", "é", "99999999999T"] {
            assert!(TENSOR_BYTES.parse(text).is_err(), "{text}");
        }
        assert!(NESTING.parse("1K").is_err());
    }
}
