//! LpPool and GlobalLpPool. Their `p` is a float at opset 1, and an integer from 2.

use crate::formula::{Term, Terms, formula};
use crate::operators::prelude::*;
use crate::operators::{GlobalPool, Reduction, Window};

fn read_p(node: &Reader) -> Result<f64> {
    match node.float("p").map(f64::from).or(node.int("p").map(|p| p as f64)).unwrap_or(2.0) {
        p if p > 0.0 && p.is_finite() => Ok(p),
        p => Err(fault!(Operands, "`p` cannot be {p}").at_attribute("p", "")),
    }
}

fn whole(p: f64) -> Result<i64> {
    ensure!(p.fract() == 0.0, Unsupported, "only opset 1 takes a `p` of {p}");
    Ok(p as i64)
}

/// The norm, given a way to sum.
fn norm<'f>(x: Term<'f>, p: f64, sum: impl Fn(Term<'f>) -> Result<Term<'f>>) -> Result<Term<'f>> {
    let wide = x.widened();
    let y = if p == 2.0 { sum(wide * wide)?.sqrt() } else { sum(wide.abs().pow(p))?.pow(1.0 / p) };
    Ok(y.cast_like(x))
}

#[derive(Clone, Debug)]
pub struct LpPool {
    pub p: f64,
    pub window: Window,
}

impl LpPool {
    fn as_convolution<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        Ok(vec![norm(inputs[0], self.p, |powers| self.window.sums(powers))?])
    }
}

impl Operator for LpPool {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("the root of a Conv that sums powers", as_convolution)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(LpPool { p: read_p(node)?, window: Window::read(node)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        self.window.check_pool_opset(b, inputs[0])?;
        self.window.write(b.node("LpPool", inputs)).set("p", whole(self.p)?).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        Ok(vec![inputs[0].reshaped(self.window.output_shape(inputs[0], Dim::clone)?)])
    }

    fn eval(&self, inputs: &Operands<Tensor>, job: &Job) -> Result<Vec<Tensor>> {
        let (x, shape) = (&inputs[0], job.shape(0)?);
        let geometry = self.window.over(&x.shape()[2..])?;
        let (plane, out_plane) = (walk::around(x.shape(), 1).2, walk::around(&shape, 1).2);
        let powers: Vec<f64> = x.to_vec::<f64>()?.iter().map(|x| x.abs().powf(self.p)).collect();
        let mut out = vec![0.0; shape.iter().product()];
        for position in 0..out_plane {
            let taps = geometry.footprint(position).inside;
            for (image, y) in out[position..].iter_mut().step_by(out_plane).enumerate() {
                let sum = taps.iter().fold(0.0, |sum, tap| sum + powers[image * plane + tap]);
                *y = sum.powf(self.p.recip());
            }
        }
        Ok(vec![walk::narrowed(&shape, out, x.dtype())?])
    }

    fn dispute(&self, inputs: &Operands<&Fact>) -> Option<&'static str> {
        self.window.dispute(inputs[0], true)
    }
}

#[derive(Clone, Copy, Debug)]
pub struct GlobalLpPool {
    pub p: f64,
}

impl GlobalLpPool {
    fn as_reduction<'f>(&self, inputs: &Terms<'f>) -> Result<Vec<Term<'f>>> {
        let axes: Vec<i64> = (2..inputs[0].rank()? as i64).collect();
        let sum =
            |x: Term<'f>| Ok(if axes.is_empty() { x } else { x.reduce(Reduction::Sum, &axes) });
        Ok(vec![norm(inputs[0], self.p, sum)?])
    }
}

impl Operator for GlobalLpPool {
    fn expansions(&self) -> &'static [Expansion<Self>] {
        &[formula!("the root of a ReduceSum of powers", as_reduction)]
    }

    fn read(node: &mut Reader) -> Result<Self> {
        Ok(GlobalLpPool { p: read_p(node)? })
    }

    fn write(&self, b: &mut Builder, inputs: &Operands<ValueId>) -> Result<Vec<ValueId>> {
        b.node("GlobalLpPool", inputs).set("p", whole(self.p)?).finish()
    }

    fn infer(&self, inputs: &Operands<&Fact>) -> Result<Vec<Fact>> {
        GlobalPool { reduction: Reduction::Mean }.infer(inputs)
    }
}
