//! What is told of a weight in place of its values.

use onnxsmith_tensor::Tensor;

use crate::text::number;

/// A multiple of 8, so that pieces of packed elements start at a byte.
const PIECE: usize = 1 << 16;

#[derive(Default)]
struct Sums {
    finite: usize,
    zeros: usize,
    range: Option<(f64, f64)>,
    /// Sums are of the distance from this element, so that a large mean does not drown the spread.
    origin: f64,
    sum: f64,
    squares: f64,
}

impl Sums {
    fn add(&mut self, elements: &[f64]) {
        let Some(&first) = elements.iter().find(|x| x.is_finite()) else { return };
        if self.finite == 0 {
            self.origin = first;
        }
        let (mut min, mut max) = self.range.unwrap_or((first, first));
        for &x in elements.iter().filter(|x| x.is_finite()) {
            (min, max) = (min.min(x), max.max(x));
            self.finite += 1;
            self.zeros += usize::from(x == 0.0);
            self.sum += x - self.origin;
            self.squares += (x - self.origin) * (x - self.origin);
        }
        self.range = Some((min, max));
    }
}

/// Headings and figures. Strings and complex numbers have none.
pub(crate) fn of(tensor: &Tensor) -> Option<Vec<(&'static str, String)>> {
    let (mut sums, dtype) = (Sums::default(), tensor.dtype());
    for start in (0..tensor.len()).step_by(PIECE) {
        let end = tensor.len().min(start + PIECE);
        let bytes = tensor.bytes()?.get(dtype.byte_len(start)?..dtype.byte_len(end)?)?;
        sums.add(&Tensor::from_bytes(dtype, &[end - start], bytes.to_vec()).ok()?.to_vec().ok()?);
    }
    onnxsmith_graph::release_mapped(tensor.bytes()?);
    let mut figures = Vec::new();
    if let Some((min, max)) = sums.range {
        let (shift, square) = (sums.sum / sums.finite as f64, sums.squares / sums.finite as f64);
        figures.extend([
            ("min", number(min)),
            ("max", number(max)),
            ("mean", number(sums.origin + shift)),
            ("deviation", number((square - shift * shift).max(0.0).sqrt())),
            ("zeros", format!("{}%", number(100.0 * sums.zeros as f64 / tensor.len() as f64))),
        ]);
    }
    let others = tensor.len() - sums.finite;
    figures.extend((others > 0).then(|| ("NaN or infinite", others.to_string())));
    Some(figures)
}
