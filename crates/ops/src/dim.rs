//! Symbolic sizes: integer polynomials over named axes, kept in one canonical form.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Add, Mul, Sub};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

/// An expression with more atoms than this is forgotten, which keeps inference linear in time.
const MOST_ATOMS: usize = 48;

/// The size of an axis, or an integer computed from sizes.
///
/// `==` means provably equal; [`Dim::differs`] means provably different.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Dim(Form);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    Number(i64),
    Sum(Arc<Terms>),
}

/// Each sorted product of atoms, with its non-zero coefficient.
type Terms = BTreeMap<Vec<Atom>, i64>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Atom {
    Symbol(Arc<str>),
    UnknownSize(u64),
    UnknownInteger(u64),
    FloorDiv(Dim, Dim),
    Min(Dim, Dim),
    Max(Dim, Dim),
}

fn fresh_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

impl Atom {
    fn is_non_negative(&self) -> bool {
        match self {
            Atom::Symbol(_) | Atom::UnknownSize(_) => true,
            Atom::UnknownInteger(_) => false,
            Atom::FloorDiv(a, b) | Atom::Min(a, b) => a.is_non_negative() && b.is_non_negative(),
            Atom::Max(a, b) => a.is_non_negative() || b.is_non_negative(),
        }
    }

    fn least(&self) -> Option<i64> {
        let least = match self {
            Atom::Symbol(_) => Some(1),
            Atom::UnknownSize(_) | Atom::UnknownInteger(_) => None,
            Atom::FloorDiv(a, b) => match b.number() {
                Some(divisor @ 1..) => a.least().map(|least| least.div_euclid(divisor)),
                _ => None,
            },
            Atom::Min(a, b) => a.least().min(b.least()),
            Atom::Max(a, b) => a.least().max(b.least()),
        };
        least.max(self.is_non_negative().then_some(0))
    }
}

impl Dim {
    pub const ZERO: Dim = Dim(Form::Number(0));
    pub const ONE: Dim = Dim(Form::Number(1));

    pub fn symbol(name: &str) -> Dim {
        Atom::Symbol(name.into()).into()
    }

    /// A size that is equal only to its own clones.
    pub fn unknown() -> Dim {
        Atom::UnknownSize(fresh_id()).into()
    }

    /// An element of a tensor, which unlike a size may be negative.
    pub(crate) fn unknown_integer() -> Dim {
        Atom::UnknownInteger(fresh_id()).into()
    }

    pub fn number(&self) -> Option<i64> {
        match self.0 {
            Form::Number(number) => Some(number),
            Form::Sum(_) => None,
        }
    }

    pub fn size(&self) -> Option<usize> {
        self.number()?.try_into().ok()
    }

    pub fn is_non_negative(&self) -> bool {
        match &self.0 {
            Form::Number(number) => *number >= 0,
            Form::Sum(terms) => {
                terms
                    .iter()
                    .all(|(atoms, &times)| times > 0 && atoms.iter().all(Atom::is_non_negative))
                    || self.without_a_remainder(terms).is_some_and(|rest| rest.is_non_negative())
            }
        }
    }

    /// What is left once a multiple of `a % k` is taken out, which is spelled `a - k * (a // k)`.
    fn without_a_remainder(&self, terms: &Terms) -> Option<Dim> {
        terms.iter().find_map(|(atoms, &times)| {
            let [quotient @ Atom::FloorDiv(a, divisor)] = &atoms[..] else { return None };
            let k = divisor.number().filter(|&k| k > 0 && times < 0 && times % k == 0)?;
            Some(self - Dim::from(quotient.clone()) * times + a * (times / k))
        })
    }

    /// Whether it is not negative as long as no named axis is empty, like `length - 1`.
    pub(crate) fn is_non_negative_unless_empty(&self) -> bool {
        self.least().is_some_and(|least| least >= 0)
    }

    /// Whether it is above 0 as long as no named axis is empty, like `(length + 1) // 2`.
    pub fn is_positive(&self) -> bool {
        self.least().is_some_and(|least| least > 0)
    }

    /// A lower bound, if no named axis is empty.
    fn least(&self) -> Option<i64> {
        let of_term = |(atoms, times): (Vec<Atom>, i64)| match &atoms[..] {
            [] => Some(times),
            _ if times < 0 => None,
            [atom] => atom.least()?.checked_mul(times),
            _ => atoms.iter().try_fold(times, |product, atom| {
                product.checked_mul(atom.least().filter(|&least| least >= 0)?)
            }),
        };
        self.terms().into_iter().try_fold(0i64, |sum, term| sum.checked_add(of_term(term)?))
    }

    /// Whether it is provably larger.
    pub(crate) fn exceeds(&self, other: &Dim) -> bool {
        (self - other - 1).is_non_negative()
    }

    pub fn differs(&self, other: &Dim) -> bool {
        match (self.number(), other.number()) {
            (Some(a), Some(b)) => a != b,
            _ => self.exceeds(other) || other.exceeds(self),
        }
    }

    /// Whether it is made of numbers and named axes alone.
    pub fn is_named(&self) -> bool {
        self.count(&|atom| matches!(atom, Atom::UnknownSize(_) | Atom::UnknownInteger(_))) == 0
    }

    /// Whether it is computed from sizes alone, and from no tensor's elements.
    pub fn is_from_sizes(&self) -> bool {
        self.count(&|atom| matches!(atom, Atom::UnknownInteger(_))) == 0
    }

    /// This integer in the role of an axis's size, which is not negative whatever it came from.
    pub(crate) fn into_size(self) -> Dim {
        if self.is_from_sizes() { self } else { Dim::unknown() }
    }

    pub fn floor_div(&self, divisor: &Dim) -> Dim {
        if let (Some(a), Some(b @ 1..)) = (self.number(), divisor.number()) {
            return a.div_euclid(b).into();
        }
        if self == divisor && self.number().is_none() {
            return Dim::ONE;
        }
        let divisor_terms = divisor.terms();
        let (1, Some((factors, &times @ 1..))) =
            (divisor_terms.len(), divisor_terms.first_key_value())
        else {
            let inexact = || Atom::FloorDiv(self.clone(), divisor.clone()).into();
            return self.exact_quotient(divisor).unwrap_or_else(inexact);
        };
        // Whole multiples of the divisor leave the division: (4a + 3) // 2 is 2a + 3 // 2.
        let (mut whole, mut rest) = (Terms::new(), Terms::new());
        for (atoms, coefficient) in self.terms() {
            match without(&atoms, factors).filter(|_| coefficient % times == 0) {
                Some(atoms) => whole.insert(atoms, coefficient / times),
                None => rest.insert(atoms, coefficient),
            };
        }
        let rest = Dim::from_terms(rest);
        let quotient = match (rest.number(), divisor.number()) {
            (Some(0), _) => Dim::ZERO,
            (Some(a), Some(b)) => a.div_euclid(b).into(),
            _ => Atom::FloorDiv(rest, divisor.clone()).into(),
        };
        Dim::from_terms(whole) + quotient
    }

    /// The one term by which a sum must be multiplied to give this one.
    fn exact_quotient(&self, divisor: &Dim) -> Option<Dim> {
        let (factors, times) = divisor.terms().pop_last()?;
        self.terms().into_iter().find_map(|(atoms, own)| {
            let times = own.checked_div(times).filter(|quotient| quotient * times == own)?;
            let quotient = Dim::from_terms(Terms::from([(without(&atoms, &factors)?, times)]));
            (divisor * &quotient == *self).then_some(quotient)
        })
    }

    pub(crate) fn ceil_div(&self, divisor: i64) -> Dim {
        match self.number() {
            Some(a) if divisor > 0 => {
                (a.div_euclid(divisor) + i64::from(a.rem_euclid(divisor) != 0)).into()
            }
            _ => (self + divisor - 1).floor_div(&divisor.into()),
        }
    }

    pub fn at_most(&self, other: &Dim) -> Dim {
        self.order(other).map_or_else(|(a, b)| Atom::Min(a, b).into(), |(low, _)| low)
    }

    pub fn at_least(&self, other: &Dim) -> Dim {
        self.order(other).map_or_else(|(a, b)| Atom::Max(a, b).into(), |(_, high)| high)
    }

    /// The smaller and the larger if that is provable, or else the two in canonical order.
    fn order(&self, other: &Dim) -> Result<(Dim, Dim), (Dim, Dim)> {
        let (a, b) = (self.min(other).clone(), self.max(other).clone());
        if b.number().is_some() || a.is_at_most(&b) {
            Ok((a, b))
        } else if b.is_at_most(&a) {
            Ok((b, a))
        } else {
            Err((a, b))
        }
    }

    /// Looks into a minimum on the left and a maximum on the right, so that they do not pile up.
    fn is_at_most(&self, other: &Dim) -> bool {
        (other - self).is_non_negative()
            || matches!(self.atom(), Some(Atom::Min(a, b)) if a == other || b == other)
            || matches!(other.atom(), Some(Atom::Max(a, b)) if a == self || b == self)
    }

    fn atom(&self) -> Option<&Atom> {
        let Form::Sum(terms) = &self.0 else { return None };
        match terms.first_key_value().filter(|_| terms.len() == 1)? {
            (atoms, 1) if atoms.len() == 1 => atoms.first(),
            _ => None,
        }
    }

    pub fn product<'a>(dims: impl IntoIterator<Item = &'a Dim>) -> Dim {
        dims.into_iter().fold(Dim::ONE, |product, dim| product * dim)
    }

    fn terms(&self) -> Terms {
        match &self.0 {
            Form::Number(0) => Terms::new(),
            Form::Number(number) => Terms::from([(Vec::new(), *number)]),
            Form::Sum(terms) => Terms::clone(terms),
        }
    }

    fn from_terms(mut terms: Terms) -> Dim {
        terms.retain(|_, coefficient| *coefficient != 0);
        if terms.keys().all(Vec::is_empty) {
            return terms.into_values().sum::<i64>().into();
        }
        let dim = Dim(Form::Sum(Arc::new(terms)));
        match dim.count(&|_| true) {
            0..=MOST_ATOMS => dim,
            _ if dim.is_non_negative() => Dim::unknown(),
            _ => Dim::unknown_integer(),
        }
    }

    /// The sum of the given terms, which is unknown if a coefficient overflows.
    fn sum(terms: impl Iterator<Item = (Vec<Atom>, Option<i64>)>) -> Dim {
        let mut sum = Terms::new();
        for (atoms, coefficient) in terms {
            let total = sum.entry(atoms).or_default();
            let Some(next) = coefficient.and_then(|coefficient| total.checked_add(coefficient))
            else {
                return Dim::unknown_integer();
            };
            *total = next;
        }
        Dim::from_terms(sum)
    }

    fn count(&self, wanted: &dyn Fn(&Atom) -> bool) -> usize {
        let Form::Sum(terms) = &self.0 else { return 0 };
        let within = |atom: &Atom| match atom {
            Atom::FloorDiv(a, b) | Atom::Min(a, b) | Atom::Max(a, b) => {
                a.count(wanted) + b.count(wanted)
            }
            _ => 0,
        };
        terms.keys().flatten().map(|atom| usize::from(wanted(atom)) + within(atom)).sum()
    }

    fn plus(&self, other: &Dim, sign: i64) -> Dim {
        if let (Some(a), Some(b)) = (self.number(), other.number()) {
            return b
                .checked_mul(sign)
                .and_then(|b| a.checked_add(b))
                .map_or_else(Dim::unknown_integer, Dim::from);
        }
        let signed = |dim: &Dim, sign: i64| {
            dim.terms().into_iter().map(move |(atoms, times)| (atoms, times.checked_mul(sign)))
        };
        Dim::sum(signed(self, 1).chain(signed(other, sign)))
    }

    fn times(&self, other: &Dim) -> Dim {
        if let (Some(a), Some(b)) = (self.number(), other.number()) {
            return a.checked_mul(b).map_or_else(Dim::unknown_integer, Dim::from);
        }
        let (left, right) = (self.terms(), other.terms());
        Dim::sum(left.iter().flat_map(|(a, a_times)| {
            right.iter().map(|(b, &b_times)| {
                let mut atoms = [a.as_slice(), b].concat();
                atoms.sort();
                (atoms, a_times.checked_mul(b_times))
            })
        }))
    }
}

/// `atoms` less `factors`, if it holds them all.
fn without(atoms: &[Atom], factors: &[Atom]) -> Option<Vec<Atom>> {
    let mut rest = atoms.to_vec();
    for factor in factors {
        rest.remove(rest.iter().position(|atom| atom == factor)?);
    }
    Some(rest)
}

impl From<Atom> for Dim {
    fn from(atom: Atom) -> Dim {
        Dim::from_terms(Terms::from([(vec![atom], 1)]))
    }
}

impl From<i64> for Dim {
    fn from(number: i64) -> Dim {
        Dim(Form::Number(number))
    }
}

impl From<i32> for Dim {
    fn from(number: i32) -> Dim {
        i64::from(number).into()
    }
}

impl From<usize> for Dim {
    fn from(size: usize) -> Dim {
        i64::try_from(size).map_or_else(|_| Dim::unknown(), Dim::from)
    }
}

impl From<&Dim> for Dim {
    fn from(dim: &Dim) -> Dim {
        dim.clone()
    }
}

macro_rules! arithmetic {
    ($($trait:ident $method:ident |$a:ident, $b:ident| $result:expr;)*) => {$(
        impl<T: Into<Dim>> $trait<T> for &Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                let ($a, $b) = (self, &other.into());
                $result
            }
        }

        impl<T: Into<Dim>> $trait<T> for Dim {
            type Output = Dim;
            fn $method(self, other: T) -> Dim {
                (&self).$method(other)
            }
        }
    )*};
}

arithmetic! {
    Add add |a, b| a.plus(b, 1);
    Sub sub |a, b| a.plus(b, -1);
    Mul mul |a, b| a.times(b);
}

/// Python's syntax, or `?` where something unknown takes part.
impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let terms = match &self.0 {
            Form::Number(number) => return write!(f, "{number}"),
            Form::Sum(_) if !self.is_named() => return f.write_str("?"),
            Form::Sum(terms) => terms,
        };
        let grouped = |dim: &Dim| match dim.to_string() {
            text if text.contains(' ') => format!("({text})"),
            text => text,
        };
        for (position, (atoms, &times)) in terms.iter().rev().enumerate() {
            let signs = if position == 0 { ["", "-"] } else { [" + ", " - "] };
            let mut factors = Vec::new();
            if times.unsigned_abs() != 1 || atoms.is_empty() {
                factors.push(times.unsigned_abs().to_string());
            }
            factors.extend(atoms.iter().map(|atom| match atom {
                // An exporter may name an axis by a formula of its own, such as `past + 1`.
                Atom::Symbol(name)
                    if name.contains([' ', '+', '-']) && *self != Dim::symbol(name) =>
                {
                    format!("({name})")
                }
                Atom::Symbol(name) => name.to_string(),
                Atom::FloorDiv(a, b) if times == 1 && atoms.len() == 1 => {
                    format!("{} // {}", grouped(a), grouped(b))
                }
                Atom::FloorDiv(a, b) => format!("({} // {})", grouped(a), grouped(b)),
                Atom::Min(a, b) => format!("min({a}, {b})"),
                Atom::Max(a, b) => format!("max({a}, {b})"),
                Atom::UnknownSize(_) | Atom::UnknownInteger(_) => "?".to_owned(),
            }));
            write!(f, "{}{}", signs[usize::from(times < 0)], factors.join(" * "))?;
        }
        Ok(())
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

/// A shape as messages show it: `[batch,3,224,224]`.
pub fn show_shape(shape: &[impl fmt::Display]) -> String {
    format!("[{}]", shape.iter().map(ToString::to_string).collect::<Vec<_>>().join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value(dim: &Dim, a: i64, b: i64) -> i64 {
        let of = |dim: &Dim| value(dim, a, b);
        let atom = |atom: &Atom| match atom {
            Atom::Symbol(name) if &**name == "a" => a,
            Atom::Symbol(_) => b,
            Atom::FloorDiv(x, y) => (of(x) as f64 / of(y) as f64).floor() as i64,
            Atom::Min(x, y) => of(x).min(of(y)),
            Atom::Max(x, y) => of(x).max(of(y)),
            _ => panic!("the expression was forgotten"),
        };
        dim.terms()
            .iter()
            .map(|(atoms, times)| times * atoms.iter().map(atom).product::<i64>())
            .sum()
    }

    #[test]
    fn simplification_keeps_the_value() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let (a, b, c) = (random.i64(0..9), random.i64(0..9), random.i64(-4..9));
            let mut pool = vec![(Dim::symbol("a"), a), (Dim::symbol("b"), b), (Dim::from(c), c)];
            for _ in 0..4 {
                let [(x, i), (y, j)] = [(); 2].map(|()| pool[random.usize(..pool.len())].clone());
                assert!(!x.differs(&y) || i != j, "{x} and {y} at a={a}, b={b}");
                let (dim, expected) = match random.u8(..6) {
                    0 => (&x + &y, i + j),
                    1 => (&x - &y, i - j),
                    2 => (&x * &y, i * j),
                    3 if j > 0 => (x.floor_div(&y), i.div_euclid(j)),
                    4 => (x.at_most(&y), i.min(j)),
                    _ => (x.at_least(&y), i.max(j)),
                };
                if dim.is_named() {
                    assert_eq!(value(&dim, a, b), expected, "{dim} at a={a}, b={b}");
                    assert!(!dim.is_non_negative() || expected >= 0);
                    assert!(a.min(b) == 0 || dim.least() <= Some(expected), "{dim}");
                    pool.push((dim, expected));
                }
            }
        }
    }

    #[test]
    fn common_factors_cancel() {
        let (batch, length) = (Dim::symbol("batch"), Dim::symbol("length"));
        assert_eq!((&batch * &length * 768).floor_div(&(&batch * 64)).to_string(), "12 * length");
        assert_eq!(length.ceil_div(2).to_string(), "(length + 1) // 2");
    }

    #[test]
    fn overflow_is_unknown() {
        assert_eq!((Dim::from(i64::MAX) * 2).number(), None);
    }
}
