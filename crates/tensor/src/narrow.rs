//! The types of 8 bits or fewer for which Rust has none. They are handled as one code per byte.

use crate::minifloat::{Minifloat, decode_power, encode_power};
use crate::{DType, Number, Rounding, Tensor, TensorError};

impl DType {
    /// Whether this is a float of 8 bits or fewer, or an integer of fewer than 8.
    #[doc(hidden)]
    pub fn is_narrow(self) -> bool {
        self.bits().is_some_and(|bits| bits < 8 || bits == 8 && self.is_float())
    }
}

fn code_bits(dtype: DType) -> Result<usize, TensorError> {
    dtype.bits().filter(|&bits| bits <= 8).ok_or(TensorError::UnsupportedType(dtype))
}

impl Tensor {
    /// The bits of each element of a type of 8 bits or fewer, as a `uint8` tensor.
    #[doc(hidden)]
    pub fn to_codes(&self) -> Result<Tensor, TensorError> {
        let bits = code_bits(self.dtype())?;
        if bits == 8 {
            return self.reinterpret(DType::U8, self.shape());
        }
        let bytes = self.bytes().unwrap_or_default();
        let code = |index: usize| {
            let (at, shift) = (index * bits / 8, index * bits % 8);
            let pair = u16::from_le_bytes([bytes[at], bytes.get(at + 1).copied().unwrap_or(0)]);
            (pair >> shift) as u8 & ((1 << bits) - 1)
        };
        Tensor::new(self.shape(), (0..self.len()).map(code).collect())
    }

    /// Undoes [`Tensor::to_codes`]. Bits that the type lacks are dropped.
    #[doc(hidden)]
    pub fn from_codes(dtype: DType, codes: &Tensor) -> Result<Tensor, TensorError> {
        let bits = code_bits(dtype)?;
        if bits == 8 {
            return codes.reinterpret(dtype, codes.shape());
        }
        let len = (codes.len() * bits).div_ceil(8);
        let mut bytes = vec![0; len + 1];
        for (index, code) in codes.as_slice::<u8>()?.iter().enumerate() {
            let (at, shift) = (index * bits / 8, index * bits % 8);
            let [low, high] = (u16::from(code & ((1 << bits) - 1)) << shift).to_le_bytes();
            bytes[at] |= low;
            bytes[at + 1] |= high;
        }
        bytes.truncate(len);
        Tensor::from_bytes(dtype, codes.shape(), bytes)
    }
}

/// The elements of a tensor of a narrow type.
pub(crate) fn widen<T: Number>(tensor: &Tensor) -> Result<Vec<T>, TensorError> {
    let dtype = tensor.dtype();
    let value = |code: u8| match (dtype.integer_range(), Minifloat::of(dtype)) {
        (Some((min, max)), _) => T::from_i128((i128::from(code) - min) % (max - min + 1) + min),
        (_, Some(format)) => T::from_f64(format.decode(code)),
        _ => T::from_f64(decode_power(code)),
    };
    let values: Vec<T> = (0..1u16 << code_bits(dtype)?).map(|code| value(code as u8)).collect();
    Ok(tensor.to_codes()?.as_slice::<u8>()?.iter().map(|&code| values[code as usize]).collect())
}

/// A tensor cast to a narrow type.
pub(crate) fn narrow(x: &Tensor, to: DType, rounding: Rounding) -> Result<Tensor, TensorError> {
    let each = |encode: &dyn Fn(f64) -> u8| -> Result<Vec<u8>, TensorError> {
        Ok(x.to_vec::<f64>()?.into_iter().map(encode).collect())
    };
    let codes = match (to.integer_range(), Minifloat::of(to)) {
        (Some(_), _) if !x.dtype().is_float() => x.to_vec::<u8>()?,
        // A float that is out of range is undefined. ONNX's reference gives 0.
        (Some((min, max)), _) => {
            each(&|x| if (min..=max).contains(&(x as i128)) { x as i8 as u8 } else { 0 })?
        }
        (_, Some(format)) => each(&|x| format.encode(x, rounding.saturate))?,
        _ => each(&|x| encode_power(x, rounding))?,
    };
    Tensor::from_codes(to, &Tensor::new(x.shape(), codes)?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_code_survives_packing_and_a_cast_there_and_back() {
        for &dtype in DType::ALL.iter().filter(|dtype| dtype.is_narrow()) {
            // One more than a whole number of bytes.
            let count = 1usize << dtype.bits().unwrap();
            let codes = Tensor::vector((0..=count).map(|code| (code % count) as u8).collect());
            let tensor = Tensor::from_codes(dtype, &codes).unwrap();
            assert_eq!(tensor.to_codes().unwrap(), codes);

            let wide = tensor.cast(DType::F32).unwrap();
            let rounding = Rounding { saturate: false, ..Rounding::default() };
            let back = wide.cast_rounding(dtype, rounding).unwrap().to_vec::<f32>().unwrap();
            for (before, after) in wide.to_vec::<f32>().unwrap().into_iter().zip(back) {
                assert!(before.to_bits() == after.to_bits() || before.is_nan() && after.is_nan());
            }
        }
    }

    #[test]
    fn the_unused_bits_of_the_last_byte_do_not_count() {
        let [clean, dirty] =
            [0x01, 0xf1].map(|byte| Tensor::from_bytes(DType::I4, &[1], vec![byte]));
        assert_eq!(clean, dirty);
    }
}
