//! Four vectors that act as one.

use super::{Arithmetic, Simd};

/// Issues each operation for four vectors in turn. A long chain of dependent operations, such as a
/// polynomial, otherwise leaves the processor waiting for each result.
#[derive(Clone, Copy)]
pub(crate) struct Interleaved<S>(pub(crate) S);

macro_rules! for_each_part {
    ($($name:ident($($argument:ident),*);)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: Self::Vector),*) -> Self::Vector {
            let s = self.0;
            [
                s.$name($($argument[0]),*),
                s.$name($($argument[1]),*),
                s.$name($($argument[2]),*),
                s.$name($($argument[3]),*),
            ]
        }
    )*};
}

impl<S: Simd> Arithmetic for Interleaved<S> {
    type Vector = [S::Vector; 4];

    #[inline(always)]
    fn splat(self, value: f32) -> Self::Vector {
        [self.0.splat(value); 4]
    }

    for_each_part! {
        add(a, b);
        sub(a, b);
        mul(a, b);
        div(a, b);
        mul_add(a, b, c);
        max(a, b);
        min(a, b);
        abs(a);
        if_less(a, b, then, otherwise);
        shift_into_exponent(a);
    }
}

impl<S: Simd> Interleaved<S> {
    pub(crate) const LANES: usize = 4 * S::LANES;

    /// # Safety
    /// `LANES` values must be readable.
    #[inline(always)]
    pub(crate) unsafe fn load(self, from: *const f32) -> [S::Vector; 4] {
        let (s, step) = (self.0, S::LANES);
        // SAFETY: the caller's promise.
        unsafe {
            [
                s.load(from),
                s.load(from.add(step)),
                s.load(from.add(2 * step)),
                s.load(from.add(3 * step)),
            ]
        }
    }

    /// # Safety
    /// `LANES` values must be writable.
    #[inline(always)]
    pub(crate) unsafe fn store(self, to: *mut f32, value: [S::Vector; 4]) {
        for (index, &part) in value.iter().enumerate() {
            // SAFETY: the caller's promise.
            unsafe { self.0.store(to.add(index * S::LANES), part) };
        }
    }
}
