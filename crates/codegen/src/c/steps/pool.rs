//! Pools and means, on vectors of channels.

use onnxsmith_ops::operators::Geometry;

use super::super::nodes::each_tap;
use super::prelude::*;

/// A sum in single precision has at most so many terms, each of which may be such a sum.
const MOST_TERMS: usize = 1024;

type Divisor<'a> = &'a dyn Fn(&[String]) -> String;

/// The mean with a divisor for each output, and otherwise the maximum. The channels lie side by side.
pub(in crate::c) fn pool(
    p: &mut Program,
    input: &View,
    geometry: &Geometry,
    divisor: Option<Divisor>,
    out: &View,
) {
    let mut f = Routine::default();
    let (x, y) = (f.read("x", input), f.write("y", out));
    f.each_of(&out.sliced(1, 0, 1), |f, i| {
        f.each_vector(out.shape[1], |f, lanes| {
            let i = replaced(i, 1, "c");
            code!(
                f,
                "ox_vector total = ox_splat({});",
                if divisor.is_some() { "0" } else { "-INFINITY" }
            );
            each_tap(f, geometry, &i[2..], |f, _, pixels| {
                let value = lanes.load(&x.pointer(&[&i[..2], pixels].concat()));
                match divisor {
                    Some(_) => code!(f, "total += {value};"),
                    None => code!(f, "total = ox_larger(total, {value});"),
                }
            });
            let result = divisor
                .map_or("total".to_owned(), |divisor| format!("total / {}", divisor(&i[2..])));
            lanes.store(f, &y.pointer(&i), &result);
        });
    });
    p.call(f);
}

/// `window` has the sizes of the reduced axes, and 1 for the others. The innermost must be kept.
pub(in crate::c) fn mean(
    p: &mut Program,
    input: &View,
    window: &[usize],
    out: &View,
) -> Option<()> {
    let is_lane =
        |&axis: &usize| out.shape[axis] > 1 && input.strides[axis] == 1 && out.strides[axis] == 1;
    let (lane, count) = ((0..out.rank()).find(is_lane)?, window.iter().product::<usize>());
    let reduced: Vec<_> = input.order().into_iter().filter(|&axis| window[axis] > 1).collect();
    let (&outer, inner) = reduced.split_first().filter(|_| count > 0)?;
    (window[outer].max(count / window[outer]) <= MOST_TERMS).then_some(())?;
    let mut f = Routine::default();
    let (x, y) = (f.read("x", input), f.write("y", out));
    f.each_of(&out.sliced(lane, 0, 1), |f, i| {
        f.each_vector(out.shape[lane], |f, lanes| {
            let i = replaced(i, lane, "c");
            f.line("ox_vector total = ox_splat(0);");
            f.each("j", &[window[outer]], |f, j| {
                f.line("ox_vector part = ox_splat(0);");
                f.each_in("k", window, inner, |f, k| {
                    let at = inner.iter().fold(replaced(&i, outer, &j[0]), |at, &axis| {
                        replaced(&at, axis, &k[axis])
                    });
                    code!(f, "part += {};", lanes.load(&x.pointer(&at)));
                });
                f.line("total += part;");
            });
            lanes.store(f, &y.pointer(&i), &format!("total / {}", float(count as f32)));
        });
    });
    p.call(f);
    Some(())
}
