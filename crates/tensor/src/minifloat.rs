//! The floating-point types of 8 bits or fewer, as codes of one byte each.

use crate::DType;

/// How a cast to an 8-bit float rounds.
#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rounding {
    /// A number that is too large becomes the largest one, and not infinity or NaN.
    pub saturate: bool,
    /// Only for `float8e8m0`. The other types round to the nearest, with ties to even.
    pub direction: Direction,
}

#[doc(hidden)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Up,
    Down,
    /// Ties go up.
    Nearest,
}

impl Default for Rounding {
    fn default() -> Rounding {
        Rounding { saturate: true, direction: Direction::Up }
    }
}

/// Which codes are not finite numbers.
#[derive(Clone, Copy, PartialEq)]
enum Specials {
    None,
    /// The highest exponent holds infinity and NaN.
    Ieee,
    /// The highest magnitude is NaN.
    HighestIsNan,
    /// The code of -0 is NaN.
    NegativeZeroIsNan,
}

/// A sign bit, an exponent and a mantissa.
#[derive(Clone, Copy)]
pub(crate) struct Minifloat {
    sign: u8,
    mantissa_bits: i32,
    bias: i32,
    specials: Specials,
}

impl Minifloat {
    pub(crate) fn of(dtype: DType) -> Option<Minifloat> {
        let (mantissa_bits, bias, specials) = match dtype {
            DType::F8E4M3Fn => (3, 7, Specials::HighestIsNan),
            DType::F8E4M3Fnuz => (3, 8, Specials::NegativeZeroIsNan),
            DType::F8E5M2 => (2, 15, Specials::Ieee),
            DType::F8E5M2Fnuz => (2, 16, Specials::NegativeZeroIsNan),
            DType::F6E2M3 => (3, 1, Specials::None),
            DType::F6E3M2 => (2, 3, Specials::None),
            DType::F4E2M1 => (1, 1, Specials::None),
            _ => return None,
        };
        Some(Minifloat { sign: 1 << (dtype.bits()? - 1), mantissa_bits, bias, specials })
    }

    /// The code of the largest finite number.
    fn largest(self) -> u8 {
        match self.specials {
            Specials::Ieee => self.sign - 1 - (1 << self.mantissa_bits),
            Specials::HighestIsNan => self.sign - 2,
            _ => self.sign - 1,
        }
    }

    pub(crate) fn decode(self, code: u8) -> f64 {
        let (magnitude, unit) = (code & (self.sign - 1), 1 << self.mantissa_bits);
        let value = if self.specials == Specials::NegativeZeroIsNan && code == self.sign {
            f64::NAN
        } else if magnitude > self.largest() {
            if magnitude % unit == 0 { f64::INFINITY } else { f64::NAN }
        } else {
            let exponent = (magnitude / unit).max(1);
            let steps = magnitude - (exponent - 1) * unit;
            f64::from(steps) * power_of_two(i32::from(exponent) - self.bias - self.mantissa_bits)
        };
        if code & self.sign == 0 { value } else { -value }
    }

    /// A type without NaN always saturates, and takes its largest number for NaN.
    pub(crate) fn encode(self, value: f64, saturate: bool) -> u8 {
        let sign = if value.is_sign_negative() { self.sign } else { 0 };
        let nan = match self.specials {
            Specials::None => self.largest(),
            Specials::NegativeZeroIsNan => self.sign,
            _ => sign | (self.sign - 1),
        };
        if value.is_nan() {
            return nan;
        }
        let exponent = exponent_of(value).clamp(1 - self.bias, 256);
        let steps = (value.abs() * power_of_two(self.mantissa_bits - exponent)).round_ties_even();
        // A mantissa that rounds up to 2 carries into the exponent.
        let magnitude = steps + f64::from((exponent + self.bias - 1) << self.mantissa_bits);
        match self.specials {
            Specials::NegativeZeroIsNan if magnitude == 0.0 => 0,
            _ if magnitude <= self.largest().into() => sign | magnitude as u8,
            specials if saturate || specials == Specials::None => sign | self.largest(),
            Specials::Ieee => sign | (self.largest() + 1),
            _ => nan,
        }
    }
}

const POWER_BIAS: i32 = 127;
const POWER_NAN: u8 = 255;

/// A `float8e8m0` is a power of two, or NaN.
pub(crate) fn decode_power(code: u8) -> f64 {
    if code == POWER_NAN { f64::NAN } else { power_of_two(i32::from(code) - POWER_BIAS) }
}

/// The standard leaves negative numbers open. Their sign is dropped.
pub(crate) fn encode_power(value: f64, rounding: Rounding) -> u8 {
    let held = value.abs().clamp(power_of_two(-POWER_BIAS), power_of_two(POWER_BIAS));
    if value.is_nan() || (held != value.abs() && !rounding.saturate) {
        return POWER_NAN;
    }
    let exponent = exponent_of(held);
    let rounds_up = match rounding.direction {
        Direction::Up => held > power_of_two(exponent),
        Direction::Down => false,
        Direction::Nearest => held >= 1.5 * power_of_two(exponent),
    };
    (exponent + POWER_BIAS + i32::from(rounds_up)) as u8
}

fn exponent_of(value: f64) -> i32 {
    (value.abs().to_bits() >> 52) as i32 - 1023
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}
