//! NonMaxSuppression. It computes in single precision, which decides an overlap at the threshold.

use crate::operators::prelude::*;

/// The operands are the boxes, the scores and, optionally, the most boxes for each class, the
/// greatest overlap, and the score that a box must exceed.
#[derive(Clone, Copy, Debug)]
pub struct NonMaxSuppression {
    /// A box is a centre and a size, and not two corners.
    pub by_centre: bool,
}

/// The low and the high end on each axis.
type Extent = [[f32; 2]; 2];

/// The intersection over the union, which is 0 for a box without area.
fn overlap(a: &Extent, b: &Extent) -> f32 {
    let area =
        |[[top, bottom], [left, right]]: Extent| (bottom - top).max(0.0) * (right - left).max(0.0);
    let shared = area([0, 1].map(|axis| [a[axis][0].max(b[axis][0]), a[axis][1].min(b[axis][1])]));
    if shared > 0.0 { shared / (area(*a) + area(*b) - shared) } else { 0.0 }
}

impl NonMaxSuppression {
    fn extent(&self, numbers: &[f32]) -> Extent {
        [0, 1].map(|axis| match (numbers[axis], numbers[axis + 2]) {
            (centre, size) if self.by_centre => [centre - size / 2.0, centre + size / 2.0],
            (a, b) => [a.min(b), a.max(b)],
        })
    }
}

impl Operator for NonMaxSuppression {
    fn read(node: &mut Reader) -> Result<Self> {
        match node.int("center_point_box").unwrap_or(0) {
            form @ (0 | 1) => Ok(NonMaxSuppression { by_centre: form == 1 }),
            _ => Err(fault!(Form, "`center_point_box` must be 0 or 1")
                .at_attribute("center_point_box", "")),
        }
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("NonMaxSuppression", inputs).set_flag("center_point_box", self.by_centre).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        let (boxes, scores) = (dims_of_rank(inputs, 0, 3)?, dims_of_rank(inputs, 1, 3)?);
        check_size(0, "a box", &boxes[2], &4.into())?;
        check_size(1, "the batch of scores", &scores[0], &boxes[0])?;
        check_size(1, "the list of a class's scores", &scores[2], &boxes[1])?;
        for index in (2..5).filter(|&at| inputs.get(at).is_some_and(|x| x.fixed_len() != Some(0))) {
            check_single(inputs, index..index + 1)?;
        }
        Ok(vec![Fact::new(DType::I64, vec![Dim::unknown(), 3.into()])])
    }

    fn eval(&self, inputs: &Operands<Tensor>, _: &Job) -> Result<Vec<Tensor>> {
        let setting = |index: usize| inputs.get(index)?.to_vec::<f64>().ok()?.pop();
        let (most, greatest_overlap) =
            (setting(2).unwrap_or(0.0) as usize, setting(3).unwrap_or(0.0) as f32);
        let lowest_score = setting(4).map(|score| score as f32);
        let boxes = inputs[0].as_slice::<f32>()?.chunks_exact(4);
        let boxes: Vec<Extent> = boxes.map(|numbers| self.extent(numbers)).collect();
        let (classes, count) = (inputs[1].shape()[1], inputs[1].shape()[2]);
        let mut selected = Vec::new();
        for (row, scores) in inputs[1].as_slice::<f32>()?.chunks_exact(count.max(1)).enumerate() {
            let (image, class) = (row / classes, row % classes);
            let is_good = |&index: &usize| lowest_score.is_none_or(|lowest| scores[index] > lowest);
            let mut candidates: Vec<usize> = (0..count).filter(is_good).collect();
            // Adding 0 makes the two zeros equal. Equal scores keep their order.
            candidates.sort_by(|&a, &b| (scores[b] + 0.0).total_cmp(&(scores[a] + 0.0)));
            let mut kept: Vec<&Extent> = Vec::new();
            for index in candidates {
                let extent = &boxes[image * count + index];
                if kept.len() < most
                    && !kept.iter().any(|at| overlap(at, extent) > greatest_overlap)
                {
                    kept.push(extent);
                    selected.extend([image, class, index].map(|number| number as i64));
                }
            }
        }
        Ok(vec![Tensor::new(&[selected.len() / 3, 3], selected)?])
    }
}
