//! Convolution and pooling.

use super::*;
use crate::{
    IntegerFilter, LineFilter, PackedFilter, Sizes2d, Window2d, WinogradFilter, WinogradTile,
    average_pool2d, conv2d, global_average_pool, integer_conv2d, max_pool2d, winograd_conv1d,
    winograd_conv2d,
};

/// For each output pixel, the taps that fall inside the input, each with its input pixel.
fn taps(window: &Window2d, sizes: &Sizes2d) -> Vec<Vec<(usize, usize)>> {
    let ([height, width], [out_height, out_width]) = (sizes.input, sizes.output);
    let of_pixel = |pixel: usize| {
        let (image, at) =
            (pixel / out_width / out_height, [pixel / out_width % out_height, pixel % out_width]);
        let locate = |tap: usize| {
            let offset = [tap / window.kernel[1], tap % window.kernel[1]];
            let [y, x] = [0, 1].map(|i| {
                (at[i] * window.strides[i] + offset[i] * window.dilations[i])
                    .checked_sub(window.pads_begin[i])
            });
            let (y, x) = (y.filter(|&y| y < height)?, x.filter(|&x| x < width)?);
            Some((tap, (image * height + y) * width + x))
        };
        (0..window.kernel[0] * window.kernel[1]).filter_map(locate).collect()
    };
    (0..sizes.batch * out_height * out_width).map(of_pixel).collect()
}

/// Includes empty images, and windows that lie wholly in the padding.
fn random_geometry(rng: &mut Rng) -> (Window2d, Sizes2d) {
    let mut pair = |low: usize, high: [usize; 2]| high.map(|high| rng.usize(low..=high));
    let window = Window2d {
        kernel: pair(1, [3, 5]),
        strides: pair(1, [2, 3]),
        dilations: pair(1, [2, 2]),
        pads_begin: pair(0, [2, 4]),
    };
    (window, Sizes2d { input: pair(0, [7, 24]), output: pair(0, [5, 14]), batch: rng.usize(1..=2) })
}

fn regular_geometry(
    input: [usize; 2],
    kernel: [usize; 2],
    stride: usize,
    dilation: usize,
) -> (Window2d, Sizes2d) {
    let pads_begin = kernel.map(|size| if size % 2 == 0 { 0 } else { size / 2 * dilation });
    let window = Window2d { kernel, strides: [stride; 2], dilations: [dilation; 2], pads_begin };
    (window, Sizes2d { batch: 2, input, output: input.map(|size| size.div_ceil(stride)) })
}

fn convolve(
    input: &[f32],
    weights: &[f32],
    (window, sizes): (Window2d, Sizes2d),
    [groups, inputs, outputs]: [usize; 3],
) -> Vec<f64> {
    let area = window.kernel[0] * window.kernel[1];
    let (taps, mut sums) = (taps(&window, &sizes), Vec::new());
    for taps in &taps {
        for output in 0..groups * outputs {
            let mut sum = 0.0;
            for &(tap, pixel) in taps {
                for i in 0..inputs {
                    let value = input[(pixel * groups + output / outputs) * inputs + i];
                    sum +=
                        f64::from(value) * f64::from(weights[(output * inputs + i) * area + tap]);
                }
            }
            sums.push(sum);
        }
    }
    sums
}

/// `channels` is the number of groups, and the inputs and outputs of each.
fn check_conv(
    cpus: &[Cpu],
    rng: &mut Rng,
    (window, sizes): (Window2d, Sizes2d),
    channels: [usize; 3],
) {
    let ([groups, inputs, outputs], area) = (channels, window.kernel[0] * window.kernel[1]);
    let input = random(rng, sizes.batch * sizes.input[0] * sizes.input[1] * groups * inputs);
    let weights = random(rng, groups * outputs * inputs * area);
    let sums = convolve(&input, &weights, (window, sizes), channels);
    let epilogue = RandomEpilogue::new(rng, taps(&window, &sizes).len(), groups * outputs);
    let expected = epilogue.apply(&sums);
    for cpu in cpus {
        let filter =
            PackedFilter::new(cpu, &weights, groups * outputs, inputs, window.kernel, groups)
                .for_many_uses(cpu);
        let actual = output_of(sums.len(), |out| {
            conv2d(cpu, &input, &filter, &window, &sizes, out, &epilogue.borrow())
        });
        let case = format!("{window:?}, {sizes:?}, {channels:?} on {cpu:?}");
        assert_close(&actual, &expected, sum_tolerance(inputs * area), 0.0, &case);
    }
}

#[test]
fn convolution_with_any_geometry() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(5));
    for case in 0..600 {
        let channels = match case % 4 {
            0 => [1, rng.usize(0..5), rng.usize(0..70)],
            1 => [1, rng.usize(28..40), rng.usize(1..20)],
            2 => [rng.usize(2..4), rng.usize(1..6), rng.usize(1..20)],
            _ => [rng.usize(1..130), 1, 1],
        };
        let geometry = random_geometry(&mut rng);
        check_conv(&cpus, &mut rng, geometry, channels);
    }
}

#[test]
fn convolution_in_bfloat16() {
    let (cpus, mut rng) = (rounding_cpus(), Rng::with_seed(19));
    for case in 0..200 {
        let (window, sizes) = match case % 10 {
            0 => regular_geometry([9, 11], [1, 1], 1, 1),
            _ => random_geometry(&mut rng),
        };
        let (inputs, outputs) = (rng.usize(..[8, 80, 140][case % 3]), rng.usize(..70));
        let depth = inputs * window.kernel[0] * window.kernel[1];
        let input = random(&mut rng, sizes.batch * sizes.input[0] * sizes.input[1] * inputs);
        let weights = random(&mut rng, outputs * depth);
        let [a, b]: [Vec<_>; 2] =
            [&input, &weights].map(|it| it.iter().copied().map(as_bfloat).collect());
        let epilogue = RandomEpilogue::new(&mut rng, taps(&window, &sizes).len(), outputs);
        let expected = epilogue.apply(&convolve(&a, &b, (window, sizes), [1, inputs, outputs]));
        for cpu in &cpus {
            let filter = PackedFilter::rounded(cpu, &weights, [outputs, inputs], window.kernel);
            let actual = output_of(expected.len(), |out| {
                conv2d(cpu, &input, &filter, &window, &sizes, out, &epilogue.borrow())
            });
            let case = format!("{window:?}, {sizes:?}, {inputs} to {outputs} on {cpu:?}");
            assert_close(&actual, &expected, sum_tolerance(depth), 0.0, &case);
        }
    }
}

#[test]
fn convolution_over_several_blocks_and_tasks() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(6));
    let cases = [
        (regular_geometry([37, 41], [7, 7], 2, 1), [1, 3, 24]),
        (regular_geometry([32, 48], [16, 16], 16, 1), [1, 3, 70]),
        (regular_geometry([9, 11], [1, 1], 1, 1), [1, 50, 70]),
        (regular_geometry([9, 11], [1, 1], 2, 1), [1, 50, 70]),
        (regular_geometry([9, 11], [1, 1], 1, 1), [2, 25, 35]),
        (regular_geometry([14, 14], [3, 3], 1, 1), [1, 96, 33]),
        (regular_geometry([4, 5], [3, 3], 1, 1), [2, 801, 19]),
        (regular_geometry([1, 500], [1, 11], 1, 5), [1, 40, 9]),
        (regular_geometry([2, 40], [1, 31], 1, 1), [1, 29, 10]),
        (regular_geometry([7, 9], [3, 3], 1, 1), [1, 101, 131]),
        (regular_geometry([7, 9], [3, 3], 2, 1), [2, 33, 128]),
        (regular_geometry([1, 11], [1, 3], 1, 2), [1, 790, 129]),
        (regular_geometry([30, 29], [5, 5], 1, 1), [43, 1, 1]),
        (regular_geometry([1, 1001], [1, 3], 1, 3), [50, 1, 1]),
    ];
    for (geometry, channels) in cases {
        check_conv(&cpus, &mut rng, geometry, channels);
    }
}

#[test]
fn depthwise_convolution_with_each_common_window() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(12));
    for (size, stride) in [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1), (7, 2)] {
        for width in [6, 7, 8, 13, 14, 15, 45] {
            let channels = [rng.usize(17..40), 1, 1];
            check_conv(
                &cpus,
                &mut rng,
                regular_geometry([6, width], [size; 2], stride, 1),
                channels,
            );
        }
    }
}

#[test]
fn winograd_convolution() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(13));
    for case in 0..60 {
        let (mut window, mut sizes) = random_geometry(&mut rng);
        (window.kernel, window.strides, window.dilations) = ([3, 3], [1, 1], [1, 1]);
        let [inputs, outputs] = [rng.usize(1..40), rng.usize(1..40)];
        if case < 2 {
            (window, sizes) = regular_geometry([45, 62], [3, 3], 1, 1);
        }
        let mut input = random(&mut rng, sizes.batch * sizes.input[0] * sizes.input[1] * inputs);
        let weights = random(&mut rng, outputs * inputs * 9);
        let sums = convolve(&input, &weights, (window, sizes), [1, inputs, outputs]);
        let epilogue = RandomEpilogue::new(&mut rng, sums.len() / outputs, outputs);
        let tile = [WinogradTile::Two, WinogradTile::Four][case % 2];
        let run = |cpu: &Cpu, input: &[f32], out: &mut [f32]| {
            let filter = WinogradFilter::new(cpu, &weights, [outputs, inputs], tile);
            winograd_conv2d(cpu, input, &filter, window.pads_begin, &sizes, out, &epilogue.borrow())
        };
        for cpu in &cpus {
            let actual = output_of(sums.len(), |out| assert!(run(cpu, &input, out)));
            let case = format!("{window:?}, {sizes:?}, {inputs} to {outputs} on {cpu:?}");
            assert_close(
                &actual,
                &epilogue.apply(&sums),
                4.0 * sum_tolerance(inputs * 9),
                0.0,
                &case,
            );
        }
        if case < 2 {
            input[1000] = f32::INFINITY;
            assert!(cpus.iter().all(|cpu| !run(cpu, &input, &mut vec![0.0; sums.len()])));
        }
    }
}

#[test]
fn winograd_convolution_along_a_line() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(22));
    for case in 0..120 {
        let (taps, dilation) = (rng.usize(3..15), rng.usize(1..6));
        let (mut window, mut sizes) = regular_geometry([1, 0], [1, taps], 1, dilation);
        let mut channels = [rng.usize(1..40), rng.usize(1..40)];
        (sizes.input[1], sizes.output[1]) = (rng.usize(..70), rng.usize(..70));
        window.pads_begin[1] = rng.usize(..taps * dilation + 3);
        match case {
            0 | 1 => (sizes.input[1], sizes.output[1], channels) = (5003, 5001, [33, 37]),
            2 | 3 => (sizes.input[1], sizes.output[1], channels) = (101, 99, [97, 130]),
            _ => {}
        }
        let [inputs, outputs] = channels;
        let mut input = random(&mut rng, sizes.batch * sizes.input[1] * inputs);
        let weights = random(&mut rng, outputs * inputs * taps);
        let sums = convolve(&input, &weights, (window, sizes), [1, inputs, outputs]);
        let epilogue = RandomEpilogue::new(&mut rng, sums.len() / outputs, outputs);
        let expected = epilogue.apply(&sums);
        let run = |cpu: &Cpu, input: &[f32], out: &mut [f32]| {
            let filter = LineFilter::new(cpu, &weights, [outputs, inputs, taps]);
            winograd_conv1d(cpu, input, &filter, &window, &sizes, out, &epilogue.borrow())
        };
        for cpu in &cpus {
            let actual = output_of(sums.len(), |out| assert!(run(cpu, &input, out)));
            let case = format!("{window:?}, {sizes:?}, {inputs} to {outputs} on {cpu:?}");
            assert_close(&actual, &expected, 4.0 * sum_tolerance(inputs * taps), 0.0, &case);
        }
        if case == 2 {
            input[1000] = f32::INFINITY;
            assert!(cpus.iter().all(|cpu| !run(cpu, &input, &mut vec![0.0; sums.len()])));
        }
    }
}

#[test]
#[should_panic(expected = "the window is too wide")]
fn a_line_whose_window_no_memory_holds_is_refused() {
    let cpu = Cpu::with_isa(Isa::Portable, 1).unwrap();
    let (window, sizes) = regular_geometry([1, 1], [1, 9], 1, usize::MAX / 64);
    let filter = LineFilter::new(&cpu, &[0.0; 36], [1, 4, 9]);
    let epilogue = Epilogue::default();
    _ = winograd_conv1d(&cpu, &[0.0; 8], &filter, &window, &sizes, &mut [0.0; 2], &epilogue);
}

#[test]
fn integer_convolution_is_exact() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(14));
    for case in 0..120 {
        let (window, sizes) = match case {
            0..10 => regular_geometry([3, 5], [1, 1], 1, 1),
            _ => random_geometry(&mut rng),
        };
        let [inputs, outputs] = [if case < 8 { 3301 } else { rng.usize(1..70) }, rng.usize(1..70)];
        let (area, zero, is_signed) = (window.kernel[0] * window.kernel[1], rng.u8(..), rng.bool());
        let pixels = sizes.batch * sizes.input[0] * sizes.input[1];
        let bytes: Vec<u8> = (0..pixels * inputs).map(|_| rng.u8(..)).collect();
        let number = |byte: u8| if is_signed { f32::from(byte as i8) } else { f32::from(byte) };
        let input: Vec<f32> = bytes.iter().map(|&byte| number(byte) - number(zero)).collect();
        // Pairs; bytes on VNNI alone; bytes; and bytes with a few remainders.
        let (usual, odds) =
            [(255, 1), (127, usize::MAX), (64, usize::MAX), (40, 1500)][case / 2 % 4];
        let mut weight = |_| {
            let most = if rng.usize(..odds) == 0 { 255 } else { usual };
            f32::from(rng.i16(-most..=most))
        };
        let weights: Vec<f32> = (0..outputs * inputs * area).map(&mut weight).collect();
        let scale: Vec<f32> = (0..outputs).map(|_| 0.5f32.powi(rng.i32(14..17))).collect();
        let mut sums = convolve(&input, &weights, (window, sizes), [1, inputs, outputs]);
        sums.iter_mut().zip(scale.iter().cycle()).for_each(|(sum, &it)| *sum *= f64::from(it));
        let epilogue = RandomEpilogue::new(&mut rng, sums.len() / outputs, outputs);
        for cpu in &cpus {
            let filter =
                IntegerFilter::new(cpu, [outputs, inputs], window.kernel, |output, tap, run| {
                    for (input, weight) in run.iter_mut().enumerate() {
                        *weight = weights[(output * inputs + input) * area + tap] as i16;
                    }
                });
            let zero = if is_signed { zero ^ 128 } else { zero };
            let floats: Vec<f32> = input.iter().map(|x| x * 0.3).collect();
            let words = output_of(pixels * filter.pixel_len(), |out| match case % 2 {
                0 => filter.arrange_bytes(cpu, &bytes, is_signed, zero, out),
                _ => filter.arrange_floats(cpu, &floats, 0.3, zero, out),
            });
            let actual = output_of(sums.len(), |out| {
                integer_conv2d(
                    cpu,
                    (&words, zero),
                    &filter,
                    (&window, &sizes),
                    out,
                    &scale,
                    &epilogue.borrow(),
                );
            });
            let case = format!("{window:?}, {sizes:?}, {inputs} to {outputs} on {cpu:?}");
            // Less than the smallest scale, so no sum is off by one.
            assert_close(&actual, &epilogue.apply(&sums), 1e-5, 3e-7, &case);
        }
    }
}

#[test]
fn max_pooling() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(7));
    for case in 0..150 {
        let (window, sizes) = if case == 0 {
            regular_geometry([61, 63], [3, 3], 2, 1)
        } else {
            random_geometry(&mut rng)
        };
        let channels = if case == 0 { 19 } else { rng.usize(0..90) };
        let mut input = random(&mut rng, sizes.batch * sizes.input[0] * sizes.input[1] * channels);
        for value in &mut input {
            *value = *[f32::NAN, f32::INFINITY, f32::NEG_INFINITY]
                .get(rng.usize(..100))
                .unwrap_or(value);
        }
        let mut expected = Vec::new();
        for taps in taps(&window, &sizes) {
            expected.extend((0..channels).map(|channel| {
                let values =
                    taps.iter().map(|&(_, pixel)| f64::from(input[pixel * channels + channel]));
                values.fold(f64::NEG_INFINITY, |max, x| if x > max || x.is_nan() { x } else { max })
            }));
        }
        for cpu in &cpus {
            let actual = output_of(expected.len(), |out| {
                max_pool2d(cpu, &input, channels, &window, &sizes, out)
            });
            assert_close(
                &actual,
                &expected,
                0.0,
                0.0,
                &format!("{window:?}, {sizes:?} on {cpu:?}"),
            );
        }
    }
}

#[test]
fn average_pooling() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(9));
    for _ in 0..150 {
        let ((window, sizes), channels) = (random_geometry(&mut rng), rng.usize(0..40));
        let input = random(&mut rng, sizes.batch * sizes.input[0] * sizes.input[1] * channels);
        let pads_end = rng.bool().then(|| [rng.usize(..3), rng.usize(..3)]);
        let counted = pads_end.map_or_else(
            || taps(&window, &sizes),
            |end| {
                let input = [0, 1].map(|i| window.pads_begin[i] + sizes.input[i] + end[i]);
                taps(&Window2d { pads_begin: [0; 2], ..window }, &Sizes2d { input, ..sizes })
            },
        );
        let mut expected = Vec::new();
        for (taps, counted) in taps(&window, &sizes).iter().zip(counted) {
            expected.extend((0..channels).map(|channel| {
                let values = taps.iter().map(|&(_, pixel)| input[pixel * channels + channel]);
                values.map(f64::from).sum::<f64>() / counted.len() as f64
            }));
        }
        for cpu in &cpus {
            let actual = output_of(expected.len(), |out| {
                average_pool2d(cpu, &input, channels, &window, &sizes, pads_end, out)
            });
            let case = format!("{window:?}, {sizes:?}, {pads_end:?} on {cpu:?}");
            assert_close(&actual, &expected, 3e-7, 0.0, &case);
        }
    }
}

#[test]
fn global_average_pooling() {
    let (cpus, mut rng) = (cpus(), Rng::with_seed(8));
    for (batch, pixels, channels) in
        [(0, 3, 3), (2, 0, 3), (1, 1, 1), (3, 49, 37), (1, 1100, 131), (2, 9000, 3)]
    {
        let input = random(&mut rng, batch * pixels * channels);
        let value = |at: usize, pixel: usize| {
            f64::from(input[(at / channels * pixels + pixel) * channels + at % channels])
        };
        let mean = |at| (0..pixels).map(|pixel| value(at, pixel)).sum::<f64>() / pixels as f64;
        let expected: Vec<f64> = (0..batch * channels).map(mean).collect();
        for cpu in &cpus {
            let actual = output_of(expected.len(), |out| {
                global_average_pool(cpu, &input, batch, pixels, channels, out)
            });
            assert_close(
                &actual,
                &expected,
                2e-7,
                0.0,
                &format!("{batch}x{pixels}x{channels} on {cpu:?}"),
            );
        }
    }
}
