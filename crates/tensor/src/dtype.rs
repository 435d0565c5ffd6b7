//! The element types of the ONNX standard.

use std::fmt;

macro_rules! element_types {
    ($($variant:ident = $code:literal, $name:literal, $bits:expr;)*) => {
        /// An element type.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum DType {
            $(#[doc = concat!("`", $name, "`")] $variant = $code,)*
        }

        impl DType {
            /// Every element type.
            pub const ALL: &[DType] = &[$(DType::$variant),*];

            /// The name in ONNX's textual syntax, such as `float` or `int64`.
            pub fn name(self) -> &'static str {
                match self { $(DType::$variant => $name,)* }
            }

            /// The size of one element. Strings have none.
            pub fn bits(self) -> Option<usize> {
                match self { $(DType::$variant => $bits,)* }
            }
        }
    };
}

element_types! {
    F32 = 1, "float", Some(32);
    U8 = 2, "uint8", Some(8);
    I8 = 3, "int8", Some(8);
    U16 = 4, "uint16", Some(16);
    I16 = 5, "int16", Some(16);
    I32 = 6, "int32", Some(32);
    I64 = 7, "int64", Some(64);
    String = 8, "string", None;
    Bool = 9, "bool", Some(8);
    F16 = 10, "float16", Some(16);
    F64 = 11, "double", Some(64);
    U32 = 12, "uint32", Some(32);
    U64 = 13, "uint64", Some(64);
    Complex64 = 14, "complex64", Some(64);
    Complex128 = 15, "complex128", Some(128);
    BF16 = 16, "bfloat16", Some(16);
    F8E4M3Fn = 17, "float8e4m3fn", Some(8);
    F8E4M3Fnuz = 18, "float8e4m3fnuz", Some(8);
    F8E5M2 = 19, "float8e5m2", Some(8);
    F8E5M2Fnuz = 20, "float8e5m2fnuz", Some(8);
    U4 = 21, "uint4", Some(4);
    I4 = 22, "int4", Some(4);
    F4E2M1 = 23, "float4e2m1", Some(4);
    F8E8M0 = 24, "float8e8m0", Some(8);
    U2 = 25, "uint2", Some(2);
    I2 = 26, "int2", Some(2);
    F6E2M3 = 27, "float6e2m3", Some(6);
    F6E3M2 = 28, "float6e3m2", Some(6);
}

impl DType {
    /// The number that stands for this type in an ONNX file.
    pub fn code(self) -> i32 {
        self as i32
    }

    /// The type that has this number in an ONNX file.
    pub fn from_code(code: i64) -> Option<DType> {
        Self::ALL.iter().copied().find(|dtype| i64::from(dtype.code()) == code)
    }

    /// The type that has this name in ONNX's textual syntax.
    pub fn from_name(name: &str) -> Option<DType> {
        Self::ALL.iter().copied().find(|dtype| dtype.name() == name)
    }

    /// Whether this is a real floating-point type of any width.
    pub fn is_float(self) -> bool {
        self.name().contains("float") || self == DType::F64
    }

    /// The smallest and the largest value, for an integer type.
    pub fn integer_range(self) -> Option<(i128, i128)> {
        use DType::*;
        let bits = self.bits()?;
        match self {
            U2 | U4 | U8 | U16 | U32 | U64 => Some((0, (1 << bits) - 1)),
            I2 | I4 | I8 | I16 | I32 | I64 => Some((-(1 << (bits - 1)), (1 << (bits - 1)) - 1)),
            _ => None,
        }
    }

    /// Whether this is a signed or unsigned integer type. `bool` is not.
    pub fn is_integer(self) -> bool {
        self.integer_range().is_some()
    }

    /// The bytes that `count` packed elements take. `None` for strings and on overflow.
    pub fn byte_len(self, count: usize) -> Option<usize> {
        Some(count.checked_mul(self.bits()?)?.div_ceil(8))
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
