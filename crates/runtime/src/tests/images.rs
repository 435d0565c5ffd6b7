//! Convolutions, and what keeps their layout.

use super::*;

#[test]
fn a_residual_block_with_batch_normalisation() {
    Case::new(
        "(float[N,5,H,W] x, float[N,18,H,W] r, float[18,5,3,3] w, float[18] wb, float[18] wg, float[18] wm, float[18] var) => (y) {
            c = Conv <pads = [1, 1, 1, 1]> (x, w, wb)  n = BatchNormalization (c, wg, wb, wm, var)
            a = Add (n, r)  y = Relu (a) }",
    )
    .plans("Conv+BatchNormalization+Add+Relu")
    .is_tuned_for(&[&[2, 5, 9, 11], &[2, 18, 9, 11]])
    .is_tuned_for(&[&[1, 5, 1, 1], &[1, 18, 1, 1]])
    .is_tuned_for(&[&[2, 5, 4, 3], &[1, 18, 1, 3]])
    .agrees_on(&[&[1, 5, 1, 3], &[2, 18, 4, 3]])
    .agrees_on(&[&[0, 5, 4, 3], &[0, 18, 4, 3]])
    .fails_on(&[&[1, 5, 0, 3], &[1, 18, 0, 3]])
    .fails_on(&[&[1, 5, 4, 3], &[1, 18, 3, 4]]);
}

#[test]
fn windows_of_every_kind() {
    for (weights, attributes) in [
        ("6,4,1,1", "strides = [2, 1]"),
        ("6,2,3,2", "group = 2, dilations = [2, 1], pads = [0, 3, 2, 0]"),
        ("4,1,5,5", "group = 4, auto_pad = \"SAME_LOWER\", strides = [2, 2]"),
        ("8,1,2,2", "group = 4, auto_pad = \"SAME_UPPER\""),
        ("3,4,2,3", "auto_pad = \"VALID\", strides = [3, 2]"),
    ] {
        Case::new(&format!(
            "(float[N,4,H,W] x, float[{weights}] w) => (y) {{ y = Conv <{attributes}> (x, w) }}"
        ))
        .plans("Conv")
        .is_tuned_for(&[&[2, 4, 9, 12]])
        .is_tuned_for(&[&[1, 4, 4, 3]]);
    }
}

#[test]
fn only_constants_along_the_channels_are_folded() {
    for (shape, plan) in [
        ("4,1", "Conv+Mul+Add"),
        ("1", "Conv+Mul+Add"),
        ("4", "Conv Mul>Add"),
        ("4,1,1", "Conv Mul>Add"),
    ] {
        Case::new(&format!(
            "(float[4,3,T] x, float[4,3,3] w, float[{shape}] wc) => (y) {{
                c = Conv <dilations = [2], pads = [3, 1]> (x, w)  m = Mul (c, wc)  y = Add (m, wc) }}"
        ))
        .plans(plan)
        .is_tuned_for(&[&[4, 3, 4]]);
    }
}

#[test]
fn pools_count_what_the_interpreter_counts() {
    for pool in [
        "MaxPool <kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>",
        "MaxPool <kernel_shape = [2, 3], strides = [2, 2], dilations = [2, 1], ceil_mode = 1>",
        "AveragePool <kernel_shape = [3, 2], pads = [1, 0, 2, 1]>",
        "AveragePool <kernel_shape = [3, 3], strides = [2, 3], pads = [1, 0, 0, 1], ceil_mode = 1, count_include_pad = 1>",
        "AveragePool <kernel_shape = [2, 4], auto_pad = \"SAME_UPPER\", count_include_pad = 1>",
        "GlobalAveragePool",
    ] {
        Case::new(&format!("(float[N,C,H,W] x) => (y) {{ y = {pool} (x) }}"))
            .plans(pool.split(' ').next().unwrap())
            .is_tuned_for(&[&[2, 19, 7, 8]])
            .is_tuned_for(&[&[1, 1, 4, 3]])
            .agrees_on(&[&[2, 0, 7, 8]]);
    }
}

#[test]
fn other_means_and_pools_are_eager() {
    Case::new(
        "(float[N,C,H,W] x) => (a, b, c, d, e) <int64[1] last = {3}, int64[2] plane = {2, 3}> {
            a = ReduceMean (x, last)  b = ReduceMax (x, plane)  c, d = MaxPool <kernel_shape = [2, 2]> (x)
            e = ReduceMean <keepdims = 0> (x, plane) }",
    )
    .plans("(ReduceMean) (ReduceMax) (MaxPool) ReduceMean")
    .is_tuned_for(&[&[2, 3, 4, 5]])
    .agrees_on(&[&[0, 3, 4, 5]]);
}

#[test]
fn a_whole_chain_stays_channels_last() {
    let case = Case::new(
        "(float[N,3,H,W] x, float[8,3,1,1] w1, float[8,8,1,1] w2, float[16] wg, float[16] var) => (y)
        <int64[2] plane = {2, 3}, float six = {6}> {
            c = Conv (x, w1)  h = HardSwish (c)  m = ReduceMean (h, plane)  e = Conv (m, w2)  g = HardSigmoid (e)
            s = Mul (g, h)  a = Add (s, h)  j = Concat <axis = 1> (a, s)  n = BatchNormalization (j, wg, wg, wg, var)
            r = Clip (n, , six)  p = AveragePool <kernel_shape = [2, 2]> (r)  y = MaxPool <kernel_shape = [2, 2]> (p) }",
    );
    let shapes: Shapes = &[&[2, 3, 5, 6]];
    case.plans("Conv+HardSwish ReduceMean Conv+HardSigmoid Mul Add Concat BatchNormalization Clip AveragePool MaxPool")
        .is_tuned_for(shapes)
        .is_tuned_for(&[&[1, 3, 33, 35]]);

    let Runtime { graph, plan, kernels, cpu, .. } = &case.runtimes[0];
    let mut workspace = Workspace::new(graph.value_capacity(), plan.steps.len());
    let mut run =
        Run::new(graph, cpu, &mut workspace, super::data(&random_inputs(shapes, 0)), SEED);
    for (step, kernel) in plan.steps.iter().zip(kernels) {
        let output = &run.offer(step, kernel.as_deref().unwrap()).unwrap()[0];
        assert!(output.permuted(&[0, 2, 3, 1]).is_dense(), "{}", graph[step.last().node].op_type);
        run.step(step, kernel.as_deref()).unwrap();
    }
}

#[test]
fn lines_of_any_length_with_many_channels() {
    for (taps, attributes) in [
        (3, "pads = [1, 1]"),
        (5, "dilations = [6], auto_pad = \"SAME_UPPER\""),
        (7, "dilations = [2], pads = [12, 0]"),
    ] {
        let case = Case::new(&format!(
            "(float[n,17,t] x, float[17,17,{taps}] w, float[17] wb) => (y) {{
              c = Conv <{attributes}> (x, w, wb) r = Add (c, x) y = LeakyRelu (r) }}"
        ));
        case.plans("Conv+Add+LeakyRelu")
            .is_tuned_for(&[&[2, 17, 101]])
            .is_tuned_for(&[&[1, 17, 3]]);
    }
}

#[test]
fn winograd_s_method_keeps_an_infinity_in_its_place() {
    for (size, declared) in [(7, "7,7"), (15, "15,15"), (9, "h,v")] {
        Case::new(&format!(
            "(float[n,17,{declared}] x, float[17,17,3,3] w, float[17] wb) => (float[?,?,?,?] y) {{
              c = Conv <pads = [1, 1, 1, 1]> (x, w, wb) r = Add (c, x) s = Sigmoid (r) y = Mul (r, s) }}"
        ))
        .plans("Conv+Add+Sigmoid+Mul")
        .is_tuned_for(&[&[2, 17, size, size]]);
    }
}

#[test]
fn transposed_convolution() {
    let cases: [(&str, &str, &[usize]); 5] = [
        ("16", "strides = [8], pads = [4, 4]", &[2, 5, 11]),
        ("2,2", "strides = [2, 2]", &[2, 5, 3, 4]),
        ("3,5", "strides = [2, 3], pads = [1, 4, 0, 2], output_padding = [1, 2]", &[2, 5, 3, 4]),
        ("4,3", "strides = [2, 1], auto_pad = \"SAME_LOWER\"", &[1, 5, 1, 4]),
        ("3,3", "strides = [2, 2], output_shape = [6, 9]", &[1, 5, 3, 4]),
    ];
    for (kernel, attributes, shape) in cases {
        Case::new(&format!(
            "(float{shape:?} x, float[5,3,{kernel}] w, float[3] wb) => (float[] y) {{
              y = ConvTranspose <{attributes}> (x, w, wb) }}"
        ))
        .plans("ConvTranspose")
        .is_tuned_for(&[shape]);
    }
}

#[test]
fn a_slice_without_steps_is_a_view() {
    let case = |steps: &str| {
        Case::new(&format!(
            "(float[n,4,h,v] x, float[5,4,1,1] w) => (float[?,?,?,?] y)
            <int64[2] from = {{1, -3}}, int64[2] to = {{-1, 99}}, int64[2] axes = {{1, -1}}, int64[2] steps = {{{steps}}}> {{
              c = Conv (x, w) s = Slice (c, from, to, axes, steps) y = Relu (s) }}"
        ))
    };
    case("1, 1").plans("Conv Slice Relu").is_tuned_for(&[&[2, 4, 3, 5]]);
    case("2, 1").agrees_on(&[&[2, 4, 3, 5]]);
}

#[test]
fn padding_normalisation_and_slopes_work_in_either_layout() {
    for (source, before) in [("Conv (x, w)", "Conv"), ("Identity (x)", "Identity")] {
        for mode in ["constant", "edge", "reflect", "wrap"] {
            Case::at_opset(
                21,
                &format!(
                "(float[n,6,h,v] x, float[6,6,1,1] w, float[6] ws, float[6] wb, float[6,1,1] wp)
                => (float[?,?,?,?] p, float[?,?,?,?] i, float[?,?,?,?] y)
                <int64[8] pads = {{0, 0, 2, 0, 1, 0, 1, 3}}, float filler = {{0.5}}> {{
                  c = {source} p = Pad <mode = \"{mode}\"> (c, pads, filler)
                  i = InstanceNormalization (p, ws, wb)
                  g = GroupNormalization <num_groups = 2> (p, ws, wb) y = PRelu (g, wp) }}"
            ),
            )
            .plans(&format!("{before} Pad InstanceNormalization GroupNormalization PRelu"))
            .is_tuned_for(&[&[2, 6, 3, 5]]);
        }
    }
}
