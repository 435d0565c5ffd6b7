//! MaxRoiPool. The standard leaves the bins unsaid; they are Fast R-CNN's, as in ONNX Runtime.

use crate::operators::prelude::*;

/// The operands are the images, and boxes `[image, x1, y1, x2, y2]`.
#[derive(Clone, Copy, Debug)]
pub struct MaxRoiPool {
    /// The bins down and across.
    pub bins: [usize; 2],
    pub scale: f32,
}

impl MaxRoiPool {
    /// The pixels of each bin along one side of a box, which includes both its ends.
    fn side(&self, ends: [f32; 2], bins: usize, size: usize) -> Vec<Positions<usize>> {
        let [start, end] = ends.map(|at| (at * self.scale).round());
        let bin = (end - start + 1.0).max(1.0) / bins as f32;
        let pixel = |offset: f32| ((start + offset) as usize).min(size);
        let pixels =
            |at: usize| pixel((at as f32 * bin).floor())..pixel(((at + 1) as f32 * bin).ceil());
        (0..bins).map(pixels).collect()
    }
}

impl Operator for MaxRoiPool {
    fn read(node: &mut Reader) -> Result<Self> {
        let Some(&[high @ 1..=i64::MAX, wide @ 1..=i64::MAX]) =
            node.ints("pooled_shape").as_deref()
        else {
            return Err(fault!(Operands, "`pooled_shape` must be two positive sizes")
                .at_attribute("pooled_shape", ""));
        };
        let scale = node.float("spatial_scale").unwrap_or(1.0);
        Ok(MaxRoiPool { bins: [high as usize, wide as usize], scale })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let bins = self.bins.map(|bins| bins as i64).to_vec();
        b.node("MaxRoiPool", inputs)
            .set("pooled_shape", bins)
            .set("spatial_scale", self.scale)
            .finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (image, boxes) = (dims_of_rank(inputs, 0, 4)?, dims_of_rank(inputs, 1, 2)?);
        check_size(1, "a box with its image", &boxes[1], &5.into())?;
        let [high, wide] = self.bins.map(Dim::from);
        Ok(vec![inputs[0].reshaped(vec![boxes[0].clone(), image[1].clone(), high, wide])])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let x = &inputs[0];
        ensure!(!x.is_empty(), Operands, "an empty image cannot be pooled");
        let [batch, channels, height, width] = std::array::from_fn(|axis| x.shape()[axis]);
        let (values, mut out) = (x.to_vec::<f64>()?, Vec::new());
        for region in inputs[1].to_vec::<f32>()?.chunks_exact(5) {
            let image = region[0];
            ensure!(
                image >= 0.0 && (image as usize) < batch,
                Operands,
                "there is no image {image}"
            );
            let rows = self.side([region[2], region[4]], self.bins[0], height);
            let columns = self.side([region[1], region[3]], self.bins[1], width);
            for plane in
                values.chunks(height * width).skip(image as usize * channels).take(channels)
            {
                for rows in &rows {
                    out.extend(columns.iter().map(|columns| {
                        let row = |y: usize| columns.clone().map(move |x| plane[y * width + x]);
                        rows.clone().flat_map(row).reduce(f64::max).unwrap_or(0.0)
                    }));
                }
            }
        }
        Ok(vec![walk::narrowed(&job.shape(0)?, out, x.dtype())?])
    }
}
