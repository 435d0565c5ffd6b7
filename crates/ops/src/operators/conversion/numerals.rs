//! Numbers as strings, for Cast. Where the standard leaves the form open, it is ONNX Runtime's.

use onnxsmith_tensor::Text;

use crate::operators::prelude::*;

const SIGNIFICANT_DIGITS: i32 = 8;

pub(super) fn print(x: &Tensor) -> Result<Tensor> {
    let texts: Vec<String> = match x.dtype() {
        dtype if dtype.is_float() => x.to_vec::<f64>()?.into_iter().map(print_float).collect(),
        DType::U64 => x.as_slice::<u64>()?.iter().map(u64::to_string).collect(),
        _ => x.to_vec::<i64>()?.iter().map(i64::to_string).collect(),
    };
    Ok(Tensor::new(x.shape(), texts.into_iter().map(String::into_bytes).collect())?)
}

/// As C's `%.8g` does.
fn print_float(value: f64) -> String {
    let scientific = format!("{value:.*e}", SIGNIFICANT_DIGITS as usize - 1);
    let Some((mantissa, exponent)) = scientific.split_once('e') else {
        return if value.is_nan() { scientific } else { scientific.to_uppercase() };
    };
    let trimmed = |digits: &str| match digits.contains('.') {
        true => digits.trim_end_matches('0').trim_end_matches('.').to_owned(),
        false => digits.to_owned(),
    };
    match exponent.parse().expect("an exponent is an integer") {
        exponent @ -4..SIGNIFICANT_DIGITS => {
            trimmed(&format!("{value:.*}", (SIGNIFICANT_DIGITS - 1 - exponent) as usize))
        }
        exponent => format!("{}e{exponent:+03}", trimmed(mantissa)),
    }
}

/// The numbers in a type from which a cast to `to` loses nothing more than it must.
pub(super) fn parse(x: &Tensor, to: DType) -> Result<Tensor> {
    fn each<T>(x: &Tensor, parse: impl Fn(&str) -> Option<T>) -> Result<Vec<T>> {
        let one = |text: &Text| {
            let text = String::from_utf8_lossy(text);
            parse(text.trim()).ok_or_else(|| {
                let shown: String = text.chars().take(40).collect();
                fault!(Operands, "the string {shown:?} is not a number").at_input(0, "")
            })
        };
        x.as_slice::<Text>()?.iter().map(one).collect()
    }
    let float = |text: &str| text.parse::<f64>().ok();
    if !to.is_integer() {
        return Ok(Tensor::new(x.shape(), each(x, float)?)?);
    }
    let truncated = |text: &str| float(text).filter(|x| x.is_finite()).map(|x| x as i128);
    let integer = |text: &str| Some(text.parse().ok().or_else(|| truncated(text))? as i64);
    Ok(Tensor::new(x.shape(), each(x, integer)?)?)
}
