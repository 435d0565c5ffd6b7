//! The operands of a node, by position, where optional ones may be left out.

use std::ops::Index;

/// Index a required operand; [`get`](Self::get) an optional one.
///
/// Indexing cannot panic for a node that was read, since reading checks the signature first.
#[derive(Clone, Debug, PartialEq)]
pub struct Operands<T>(pub Vec<Option<T>>);

impl<T> Operands<T> {
    pub fn get(&self, index: usize) -> Option<&T> {
        self.0.get(index)?.as_ref()
    }

    /// The operands that are present.
    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().flatten()
    }

    pub fn map<'a, U>(&'a self, mut convert: impl FnMut(&'a T) -> U) -> Operands<U> {
        Operands(self.0.iter().map(|operand| operand.as_ref().map(&mut convert)).collect())
    }

    /// Puts an operand at a position, or leaves that position out.
    pub fn with(mut self, index: usize, operand: Option<T>) -> Operands<T> {
        if self.0.len() <= index {
            self.0.resize_with(index + 1, || None);
        }
        self.0[index] = operand;
        self
    }
}

impl<T> Index<usize> for Operands<T> {
    type Output = T;
    fn index(&self, index: usize) -> &T {
        self.get(index).expect("the signature requires this operand")
    }
}

impl<T, const N: usize> From<[T; N]> for Operands<T> {
    fn from(operands: [T; N]) -> Operands<T> {
        operands.into_iter().collect()
    }
}

impl<T: Clone> From<&Operands<T>> for Operands<T> {
    fn from(operands: &Operands<T>) -> Operands<T> {
        operands.clone()
    }
}

impl<T> FromIterator<T> for Operands<T> {
    fn from_iter<I: IntoIterator<Item = T>>(operands: I) -> Operands<T> {
        Operands(operands.into_iter().map(Some).collect())
    }
}
