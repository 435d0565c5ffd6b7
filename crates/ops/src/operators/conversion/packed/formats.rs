//! The layout of each format's block.

use super::formula::{Formula, bits, integer};
use crate::{Result, fault};

#[derive(Debug)]
pub(super) struct Format {
    pub(super) name: &'static str,
    pub(super) elements: usize,
    pub(super) bytes: usize,
    /// `None` for the formats that need GGML's large codebooks.
    formula: Option<fn() -> Formula>,
}

impl Format {
    pub(super) fn formula(&self) -> Result<Formula> {
        let lacking = || fault!(Unsupported, "onnxsmith lacks the codebook of {}", self.name);
        Ok(self.formula.ok_or_else(|| lacking().at_attribute("format", ""))?())
    }
}

macro_rules! formats {
    (@formula) => { None };
    (@formula $formula:expr) => { Some(|| $formula) };
    ($($name:literal $elements:literal $bytes:literal $(=> $formula:expr)?;)*) => {
        pub(super) const FORMATS: &[Format] = &[$(Format {
            name: concat!("gguf:", $name),
            elements: $elements,
            bytes: $bytes,
            formula: formats!(@formula $($formula)?),
        }),*];
    };
}

formats! {
    "q4_0" 32 18 => half(0) * (planes(2, 4, 16) - 8);
    "q4_1" 32 20 => half(0) * planes(4, 4, 16) + half(2);
    "q5_0" 32 22 => half(0) * (planes(6, 4, 16) + planes(2, 1, 1) * 16 - 16);
    "q5_1" 32 24 => half(0) * (planes(8, 4, 16) + planes(4, 1, 1) * 16) + half(2);
    "q8_0" 32 34 => half(0) * signed(planes(2, 8, 1));
    "q8_1" 32 36 => half(0) * signed(planes(4, 8, 1));
    "q2_k" 256 84 => half(80) * bits(4, |i| i / 16 * 8) * planes(16, 2, 32)
        - half(82) * bits(4, |i| i / 16 * 8 + 4);
    "q3_k" 256 110 => half(108) * (shared(16, 96, 4, 8) + shared(16, 104, 2, 4) * 16 - 32)
        * (planes(32, 2, 32) + planes(0, 1, 32) * 4 - 4);
    "q4_k" 256 144 => half(0) * six_bits(0) * planes(16, 4, 32) - half(2) * six_bits(1);
    "q5_k" 256 176 => half(0) * six_bits(0) * (planes(48, 4, 32) + planes(16, 1, 32) * 16)
        - half(2) * six_bits(1);
    "q6_k" 256 210 => half(208) * signed(shared(16, 192, 8, 1))
        * (planes(0, 4, 64) + planes(128, 2, 32) * 16 - 32);
    "q8_k" 256 292 => Formula::Float { offset: 0, bytes: 4 } * signed(planes(4, 8, 1));
    "iq2_xxs" 256 66;
    "iq2_xs" 256 74;
    "iq3_xxs" 256 98;
    "iq1_s" 256 50;
    "iq4_nl" 32 18 => half(0) * non_linear(planes(2, 4, 16));
    "iq3_s" 256 110;
    "iq2_s" 256 82;
    "iq4_xs" 256 136 => half(0) * (shared(32, 4, 4, 1) + shared(32, 2, 2, 1) * 16 - 32)
        * non_linear(planes(8, 4, 16));
    "iq1_m" 256 56;
    "tq1_0" 256 54 => half(52) * ternary();
    "tq2_0" 256 66 => half(64) * (planes(0, 2, 32) - 1);
    "mxfp4" 32 17 => bits(8, |_| 0).look_up(256, |code| 2f64.powi(code as i32 - 128) as f32)
        * twice_float4(planes(1, 4, 16));
    "nvfp4" 64 36 => shared(16, 0, 8, 1).look_up(256, half_float8) * twice_float4(planes(4, 4, 8));
    "q1_0" 128 18 => half(0) * (planes(2, 1, 1) * 2 - 1);
    "q2_0" 64 18 => half(0) * (planes(2, 2, 1) - 1);
}

fn half(offset: usize) -> Formula {
    Formula::Float { offset, bytes: 2 }
}

/// Fields from a byte on. A run of bytes holds first the lowest field of each, then the next.
fn planes(offset: usize, width: usize, run: usize) -> Formula {
    shared(1, offset, width, run)
}

/// Like [`planes`], with one field for so many elements.
fn shared(elements: usize, offset: usize, width: usize, run: usize) -> Formula {
    bits(width, move |element| {
        let (field, per_byte) = (element / elements, 8 / width);
        let byte = offset + field / (run * per_byte) * run + field % run;
        byte * 8 + field / run % per_byte * width
    })
}

fn signed(byte: Formula) -> Formula {
    byte.look_up(256, |byte| (byte as i8).into())
}

/// The scale (0) or the minimum (1) of each 32 elements. The last four of each lie in two pieces.
fn six_bits(which: usize) -> Formula {
    let own_byte = move |element: usize| (4 + 4 * which + element / 32 % 4) * 8;
    let low = bits(4, move |i| if i < 128 { own_byte(i) } else { (8 + i / 32) * 8 + 4 * which });
    low + bits(2, move |i| own_byte(i) + if i < 128 { 4 } else { 6 }) * 16
}

fn non_linear(code: Formula) -> Formula {
    const LEVELS: [i8; 16] =
        [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
    code.look_up(16, |code| LEVELS[code].into())
}

fn twice_float4(code: Formula) -> Formula {
    const MAGNITUDES: [i8; 8] = [0, 1, 2, 3, 4, 6, 8, 12];
    code.look_up(16, |code| (MAGNITUDES[code % 8] * if code < 8 { 1 } else { -1 }).into())
}

/// Half of a `float8e4m3fn` whose sign is ignored. The positive NaN counts as 0.
fn half_float8(code: usize) -> f32 {
    match (code / 8 % 16, code % 8) {
        _ if code == 127 => 0.0,
        (0, mantissa) => mantissa as f32 / 1024.0,
        (exponent, mantissa) => ((8 + mantissa) << exponent) as f32 / 2048.0,
    }
}

/// A byte is a fraction of 256, whose digits to the base 3 stand for -1, 0 and 1.
fn ternary() -> Formula {
    fn byte_and_digit(element: usize) -> (usize, usize) {
        let (first_element, first_byte, run) = match element {
            ..160 => (0, 0, 32),
            160..240 => (160, 32, 16),
            _ => (240, 48, 4),
        };
        (first_byte + (element - first_element) % run, (element - first_element) / run)
    }
    let index = bits(8, |i| byte_and_digit(i).0 * 8) + integer(|i| byte_and_digit(i).1 * 256);
    index.look_up(5 * 256, |index| {
        (index * 3usize.pow(index as u32 / 256) % 256 * 3 / 256) as f32 - 1.0
    })
}
