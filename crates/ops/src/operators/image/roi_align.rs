//! RoiAlign.
//!
//! From opset 16 the boxes are by default shifted by half a pixel, and may then be smaller than one.

use crate::formula::{Term, Terms, formula};
use crate::operators::Reduction;
use crate::operators::prelude::*;

const MODES: &[(&str, Reduction)] = &[("avg", Reduction::Mean), ("max", Reduction::Max)];
const SHIFTS: &[(&str, bool)] = &[("half_pixel", true), ("output_half_pixel", false)];

/// Bounds the samples along one side of a box, whose number may come from the data.
const MOST_SAMPLES: usize = 1 << 14;

/// The operands are the images, boxes `[x1, y1, x2, y2]`, and the image of each box.
#[derive(Clone, Copy, Debug)]
pub struct RoiAlign {
    /// The maximum is that of the weighted pixels, as in ONNX's tests, and not that of the samples.
    pub reduction: Reduction,
    pub half_pixel: bool,
    /// The bins down and across.
    pub bins: [usize; 2],
    /// The samples along each side of a bin. 0 stands for one for each pixel.
    pub samples: usize,
    pub scale: f32,
}

/// The two pixels of one axis around a sample, with their weights. `None` is outside the image.
type Neighbours = Option<[(usize, f64); 2]>;

impl RoiAlign {
    /// The samples of all bins along one side of a box. `round` gives the precision of the boxes,
    /// which decides how many there are.
    fn side(
        &self,
        ends: [f64; 2],
        bins: usize,
        size: usize,
        round: fn(f64) -> f64,
    ) -> Result<Vec<Neighbours>> {
        let shift = if self.half_pixel { 0.5 } else { 0.0 };
        let [start, end] = ends.map(|at| round(round(at * f64::from(self.scale)) - shift));
        let length = if self.half_pixel { end - start } else { (end - start).max(1.0) };
        let bin = round(round(length) / bins as f64);
        let samples = if self.samples > 0 { self.samples } else { bin.ceil() as usize };
        let count = samples.saturating_mul(bins);
        ensure!(count <= MOST_SAMPLES, Unsupported, "a box needs {count} samples along one side");
        let neighbours = |index: usize| {
            let at = start + (index as f64 + 0.5) * bin / samples as f64;
            let inside = at.clamp(0.0, size as f64 - 1.0);
            let (below, share) = (inside as usize, inside.fract());
            let pair = [(below, 1.0 - share), ((below + 1).min(size - 1), share)];
            (-1.0..=size as f64).contains(&at).then_some(pair)
        };
        Ok((0..count).map(neighbours).collect())
    }

    fn pool(
        &self,
        plane: &[f64],
        width: usize,
        rows: &[Neighbours],
        columns: &[Neighbours],
    ) -> f64 {
        let count = rows.len() * columns.len();
        let (mut sum, mut largest) = (0.0, if count > 0 { f64::NEG_INFINITY } else { 0.0 });
        for (row, column) in rows.iter().flat_map(|row| columns.iter().map(move |at| (row, at))) {
            let (Some(row), Some(column)) = (row, column) else {
                largest = largest.max(0.0);
                continue;
            };
            for (y, down) in row {
                for (x, across) in column {
                    let weighted = plane[y * width + x] * down * across;
                    (sum, largest) = (sum + weighted, largest.max(weighted));
                }
            }
        }
        if self.reduction == Reduction::Max { largest } else { sum / count.max(1) as f64 }
    }

    /// Shifting the boxes is not enough, since the older meaning widens them to one pixel. But such a
    /// box has one sample, at its centre. So each sample becomes a box, or each bin if the samples are
    /// one for each pixel.
    fn with_a_box_for_each_cell<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        ensure!(self.half_pixel, Unsupported, "the boxes are not shifted");
        let (x, split) = (inputs[0].widened(), self.samples.max(1));
        let corners = inputs[1].widened() * f64::from(self.scale) - 0.5;
        let [rows, columns] = self.bins.map(|bins| bins * split);
        ensure!(rows.max(columns) <= MOST_SAMPLES, Unsupported, "there are too many samples");
        let side = |first: i64, cells: usize| {
            let [start, end] = [first, first + 2].map(|at| corners.slice(1, at, at + 1));
            let cell = (end - start) / cells as f64;
            let centres = start + (cell.number(cells as f64).count_up() + 0.5) * cell;
            if self.samples > 0 {
                let starts = centres - 0.5;
                return ([starts, starts], None);
            }
            // Rounding in the ends must not change the number of samples.
            let (count, slack) = (cell.ceil(), (centres.abs() + cell.abs() + 1.0) * 2e-7);
            let length = cell.min(count - slack).max(count - 1.0 + slack);
            let starts = centres - cell.max(1.0) / 2.0;
            ([starts, starts + length], Some(cell.greater(0.0)))
        };
        let ((across, is_wide), (down, is_high)) = (side(0, columns), side(1, rows));
        let grid = Term::concat(0, &[corners.size(0), x.ints(&[rows as i64, columns as i64, 1])]);
        let [left, right] = across.map(|ends| ends.unsqueeze(&[1, 3]).expand(grid));
        let [top, bottom] = down.map(|ends| ends.unsqueeze(&[2, 3]).expand(grid));
        let boxes = Term::concat(3, &[left, top, right, bottom]).flatten(3);
        let images = inputs[2].append_axes(3).expand(grid).reshape_to(&[-1]);
        let single = RoiAlign { half_pixel: false, bins: [1, 1], scale: 1.0, ..*self };
        let cells = x.apply(RoiAlign { samples: self.samples.min(1), ..single }, &[boxes, images]);
        let [high, wide, split] = [self.bins[0], self.bins[1], split].map(|size| size as i64);
        let y = cells.reshape(&[x.ints(&[-1, high, split, wide, split]), x.size(1)]);
        let y = y.collapse(self.reduction, &[2, 4]).transpose(&[0, 3, 1, 2]);
        let has_samples = is_wide.zip(is_high).map(|(a, b)| (a & b).append_axes(2));
        let y = has_samples.map_or(y, |has_samples| y.number(0).unless(has_samples, y));
        Ok(vec![y.cast_like(inputs[0])])
    }
}

impl Operator for RoiAlign {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("a RoiAlign of the cells of the shifted boxes", with_a_box_for_each_cell)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let count = |name: &str, least: i64| {
            node.count(name, least).map(|count| count.unwrap_or(least) as usize)
        };
        Ok(RoiAlign {
            reduction: node.choice("mode", MODES)?,
            half_pixel: node.opset >= 16
                && node.choice("coordinate_transformation_mode", SHIFTS)?,
            bins: [count("output_height", 1)?, count("output_width", 1)?],
            samples: count("sampling_ratio", 0)?,
            scale: node.float("spatial_scale").unwrap_or(1.0),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        if self.half_pixel {
            b.require_opset(16, "the shift by half a pixel")?;
        }
        let shift = (b.opset() >= 16).then(|| word_for(self.half_pixel, SHIFTS));
        b.node("RoiAlign", inputs)
            .set_some("coordinate_transformation_mode", shift)
            .set("mode", word_for(self.reduction, MODES))
            .set("output_height", self.bins[0] as i64)
            .set("output_width", self.bins[1] as i64)
            .set("sampling_ratio", self.samples as i64)
            .set("spatial_scale", self.scale)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (image, boxes) = (dims_of_rank(inputs, 0, 4)?, dims_of_rank(inputs, 1, 2)?);
        check_size(1, "a box", &boxes[1], &4.into())?;
        check_size(2, "the list of images", &dims_of_rank(inputs, 2, 1)?[0], &boxes[0])?;
        let [high, wide] = self.bins.map(Dim::from);
        Ok(vec![inputs[0].reshaped(vec![boxes[0].clone(), image[1].clone(), high, wide])])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, shape) = (&inputs[0], job.shape(0)?);
        ensure!(!x.is_empty(), Operands, "an empty image cannot be sampled");
        let [batch, channels, height, width] = std::array::from_fn(|axis| x.shape()[axis]);
        let round: fn(f64) -> f64 =
            if x.dtype() == DType::F64 { |x| x } else { |x| f64::from(x as f32) };
        let (values, boxes) = (x.to_vec::<f64>()?, inputs[1].to_vec::<f64>()?);
        let ([high, wide], mut out) = (self.bins, vec![0.0; shape.iter().product()]);
        let regions = boxes.chunks_exact(4).zip(inputs[2].to_vec::<i64>()?);
        for (out, (corners, image)) in out.chunks_exact_mut(channels * high * wide).zip(regions) {
            ensure!((0..batch as i64).contains(&image), Operands, "there is no image {image}");
            let rows = self.side([corners[1], corners[3]], high, height, round)?;
            let columns = self.side([corners[0], corners[2]], wide, width, round)?;
            let (down, across) = (rows.len() / high, columns.len() / wide);
            job.context.cpu.for_each_chunk(out, high * wide, |channel, out| {
                let plane = &values[(image as usize * channels + channel) * height * width..];
                for (bin, y) in out.iter_mut().enumerate() {
                    let rows = &rows[bin / wide * down..][..down];
                    *y = self.pool(plane, width, rows, &columns[bin % wide * across..][..across]);
                }
            });
        }
        Ok(vec![walk::narrowed(&shape, out, x.dtype())?])
    }
}
