//! LRN, the normalisation over neighbouring channels.

use super::statistics::channels;
use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{Pool, Pooling, Window};

#[derive(Clone, Copy, Debug)]
pub struct Lrn {
    pub size: usize,
    pub alpha: f32,
    pub beta: f32,
    pub bias: f32,
}

impl Lrn {
    /// How many channels count before a channel, and how many after it.
    fn neighbours(&self) -> [usize; 2] {
        [(self.size - 1) / 2, self.size / 2]
    }

    fn as_pool_over_channels<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let x = inputs[0].widened();
        let [before, after] = self.neighbours().map(|count| count as i64);
        let window = Window::plain(vec![self.size as i64, 1], vec![before, 0, after, 0]);
        let pool = Pool { pooling: Pooling::Average { count_padding: true }, window };
        let plane = Dim::product(x.dims()?.iter().skip(2)).number().unwrap_or(-1);
        let squares = (x * x).reshape_to(&[0, 0, plane]).unsqueeze(&[1]);
        let average = squares.apply(pool, &[]).reshape(&[x.shape()]);
        let base = average * f64::from(self.alpha) + f64::from(self.bias);
        Ok(vec![(x / base.pow(f64::from(self.beta))).cast_like(inputs[0])])
    }
}

impl Operator for Lrn {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("an AveragePool of squares over the channels", as_pool_over_channels)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        let Some(size @ 1..0x4000_0000) = node.int("size") else {
            return Err(fault!(Operands, "`size` is out of range").at_attribute("size", ""));
        };
        Ok(Lrn {
            size: size as usize,
            alpha: node.float("alpha").unwrap_or(1e-4),
            beta: node.float("beta").unwrap_or(0.75),
            bias: node.float("bias").unwrap_or(1.0),
        })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        let node = b.node("LRN", inputs).set("alpha", self.alpha).set("beta", self.beta);
        node.set("bias", self.bias).set("size", self.size as i64).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        channels(inputs[0])?;
        Ok(vec![inputs[0].alike()])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, [before, after]) = (&inputs[0], self.neighbours());
        let (values, (_, channels, plane)) = (x.to_vec::<f64>()?, walk::around(x.shape(), 1));
        let factor = f64::from(self.alpha) / self.size as f64;
        let mut out = vec![0.0; values.len()];
        job.context.cpu.for_each_chunk(&mut out, plane, |index, sums| {
            let channel = index % channels;
            for near in index - before.min(channel)..=index + after.min(channels - 1 - channel) {
                sums.iter_mut().zip(&values[near * plane..]).for_each(|(sum, x)| *sum += x * x);
            }
            for (y, x) in sums.iter_mut().zip(&values[index * plane..]) {
                *y = x / (f64::from(self.bias) + factor * *y).powf(self.beta.into());
            }
        });
        Ok(vec![walk::narrowed(x.shape(), out, x.dtype())?])
    }
}
