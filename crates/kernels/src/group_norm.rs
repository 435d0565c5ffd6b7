//! Normalisation over groups of channels of one channels-last image.

use crate::Cpu;
use crate::buffer::assert_len;
use crate::simd::vectorized;

/// Summing this many pixels apart before adding them to the total keeps rounding errors small.
const PIXELS_PER_SUM: usize = 64;

/// `(x - mean) / sqrt(variance + epsilon) * scale + bias`, with the statistics of each of `groups`
/// runs of channels, and the parameters of each channel. The image must not be empty.
pub fn group_norm(
    cpu: &Cpu,
    image: &[f32],
    groups: usize,
    [scale, bias]: [&[f32]; 2],
    epsilon: f32,
    out: &mut [f32],
) {
    let channels = scale.len();
    assert!(
        channels.is_multiple_of(groups)
            && image.len().is_multiple_of(channels)
            && !image.is_empty()
    );
    assert_len("the bias", bias, &[channels]);
    assert_len("the output", out, &[image.len()]);
    // For each channel, its group's mean of a function of the distance from `centres`.
    let means = |centres: &[f32], is_squared: bool| {
        let (mut totals, mut sums) = (vec![0f64; channels], vec![0f32; channels]);
        vectorized!(cpu.backend, _simd => for part in image.chunks(PIXELS_PER_SUM * channels) {
            for pixel in part.chunks_exact(channels) {
                for ((sum, x), centre) in sums.iter_mut().zip(pixel).zip(centres) {
                    *sum += if is_squared { (x - centre) * (x - centre) } else { x - centre };
                }
            }
            totals.iter_mut().zip(&mut sums).for_each(|(total, sum)| *total += f64::from(std::mem::take(sum)));
        });
        let mean =
            |group: &[f64]| (group.iter().sum::<f64>() / (image.len() / groups) as f64) as f32;
        Vec::from_iter(
            totals.chunks(channels / groups).flat_map(|it| std::iter::repeat_n(mean(it), it.len())),
        )
    };
    // Sums of distances from a sample stay accurate where the mean is large.
    let samples =
        Vec::from_iter((0..channels).map(|channel| image[channel - channel % (channels / groups)]));
    let centres = Vec::from_iter(
        means(&samples, false).iter().zip(&samples).map(|(offset, sample)| offset + sample),
    );
    let factor = |(variance, scale): (f32, &f32)| scale / (variance + epsilon).sqrt();
    let factors = Vec::from_iter(means(&centres, true).into_iter().zip(scale).map(factor));
    cpu.for_each_run(out, channels, |start, out| {
        vectorized!(cpu.backend, _simd => for (out, pixel) in out.chunks_exact_mut(channels).zip(image[start..].chunks(channels)) {
            let terms = pixel.iter().zip(&centres).zip(&factors).zip(bias);
            for (out, (((x, centre), factor), bias)) in out.iter_mut().zip(terms) {
                *out = (x - centre) * factor + bias;
            }
        });
    });
}
