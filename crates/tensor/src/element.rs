//! The Rust types that hold elements, and dispatch from a [`DType`] to them.

use std::fmt::Debug;

use half::{bf16, f16};

use crate::DType;

/// One element of a string tensor. ONNX does not promise UTF-8.
pub type Text = Vec<u8>;

pub(crate) mod sealed {
    /// How elements relate to the little-endian bytes of a file.
    pub trait Layout: Sized {
        /// The elements in place, if the bytes are aligned and valid.
        fn view(bytes: &[u8]) -> Option<&[Self]>;
        fn decode(bytes: &[u8]) -> Vec<Self>;
        fn bytes(elements: &[Self]) -> Option<&[u8]>;
    }
}

/// A Rust type that holds the elements of a tensor.
pub trait Element:
    sealed::Layout + Clone + Debug + Default + PartialOrd + Send + Sync + 'static
{
    /// The element type that this Rust type stands for.
    const DTYPE: DType;
}

/// An element that converts to and from other numbers as ONNX's Cast does.
pub trait Number: Element + Copy {
    fn to_f64(self) -> f64;
    /// Truncates toward zero for an integer type.
    fn from_f64(value: f64) -> Self;
    fn to_i128(self) -> i128;
    /// Wraps for an integer type.
    fn from_i128(value: i128) -> Self;
}

macro_rules! plain_elements {
    ($($type:ty => $dtype:ident),*) => {$(
        impl Element for $type {
            const DTYPE: DType = DType::$dtype;
        }

        impl sealed::Layout for $type {
            fn view(bytes: &[u8]) -> Option<&[Self]> {
                bytemuck::try_cast_slice(bytes).ok()
            }
            fn decode(bytes: &[u8]) -> Vec<Self> {
                bytemuck::pod_collect_to_vec(bytes)
            }
            fn bytes(elements: &[Self]) -> Option<&[u8]> {
                Some(bytemuck::cast_slice(elements))
            }
        }
    )*};
}

plain_elements!(
    f32 => F32, f64 => F64, f16 => F16, bf16 => BF16, i8 => I8, i16 => I16, i32 => I32, i64 => I64,
    u8 => U8, u16 => U16, u32 => U32, u64 => U64
);

impl Element for bool {
    const DTYPE: DType = DType::Bool;
}

impl sealed::Layout for bool {
    fn view(_: &[u8]) -> Option<&[Self]> {
        None // A file may hold bytes other than 0 and 1.
    }
    fn decode(bytes: &[u8]) -> Vec<Self> {
        bytes.iter().map(|&byte| byte != 0).collect()
    }
    fn bytes(elements: &[Self]) -> Option<&[u8]> {
        Some(bytemuck::cast_slice(elements))
    }
}

impl Element for Text {
    const DTYPE: DType = DType::String;
}

impl sealed::Layout for Text {
    fn view(_: &[u8]) -> Option<&[Self]> {
        None
    }
    fn decode(_: &[u8]) -> Vec<Self> {
        unreachable!("a string tensor is never made from bytes")
    }
    fn bytes(_: &[Self]) -> Option<&[u8]> {
        None
    }
}

macro_rules! numbers {
    ($($type:ty),* => |$x:ident| $to_f64:expr, $from_f64:expr, $to_i128:expr, $from_i128:expr) => {$(
        impl Number for $type {
            #[inline]
            fn to_f64(self) -> f64 { let $x = self; $to_f64 }
            #[inline]
            fn from_f64($x: f64) -> Self { $from_f64 }
            #[inline]
            fn to_i128(self) -> i128 { let $x = self; $to_i128 }
            #[inline]
            fn from_i128($x: i128) -> Self { $from_i128 }
        }
    )*};
}

numbers!(f32, f64, i8, i16, i32, i64, u8, u16, u32, u64 => |x| x as f64, x as Self, x as i128, x as Self);
numbers!(f16, bf16 => |x| x.into(), Self::from_f32(x as f32), f64::from(x) as i128, Self::from_f32(x as f32));
numbers!(bool => |x| x.into(), x != 0.0, x.into(), x != 0);

/// Evaluates `$body` with `$T` as the Rust type of `$dtype`, or `$other` if the class lacks it.
///
/// The classes are `floats`, `integers`, `numbers` (both, and `bool`) and `any` (strings too).
#[macro_export]
macro_rules! dispatch {
    (floats, $($rest:tt)*) => {
        $crate::dispatch!([F32 f32, F64 f64, F16 $crate::f16, BF16 $crate::bf16], $($rest)*)
    };
    (integers, $($rest:tt)*) => {
        $crate::dispatch!([I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64], $($rest)*)
    };
    (numbers, $($rest:tt)*) => {
        $crate::dispatch!([
            F32 f32, F64 f64, F16 $crate::f16, BF16 $crate::bf16, Bool bool,
            I8 i8, I16 i16, I32 i32, I64 i64, U8 u8, U16 u16, U32 u32, U64 u64
        ], $($rest)*)
    };
    (any, $dtype:expr, $T:ident => $body:expr, else $other:expr) => {
        match $dtype {
            $crate::DType::String => { type $T = $crate::Text; $body }
            dtype => $crate::dispatch!(numbers, dtype, $T => $body, else $other),
        }
    };
    ([$($variant:ident $type:ty),*], $dtype:expr, $T:ident => $body:expr, else $other:expr) => {
        match $dtype {
            $($crate::DType::$variant => { type $T = $type; $body })*
            _ => $other,
        }
    };
}
