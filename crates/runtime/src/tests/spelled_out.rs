//! Patterns of many nodes, and their near misses.

use super::*;

/// Each change of the text, `(old, new)`, must keep one step from holding all these nodes.
#[track_caller]
fn assert_near_misses(text: &str, nodes: &str, shapes: Shapes, changes: &[(&str, &str)]) {
    for (old, new) in changes {
        assert!(text.contains(old), "{old}");
        let case = Case::new(&text.replace(old, new));
        assert!(!case.plan().contains(nodes), "{new} still gives {nodes}");
        case.agrees_on(shapes);
    }
}

const GELU: &str =
    "(float[N,S] x) => (y) <float root = {1.4142135}, float one = {1}, float half = {0.5}> {
    d = Div (x, root)  e = Erf (d)  gate = Add (e, one)  m = Mul (x, gate)  y = Mul (m, half) }";

#[test]
fn gelu_by_erf() {
    for product in [
        "m = Mul (x, gate)  y = Mul (m, half)",
        "m = Mul (half, x)  y = Mul (gate, m)",
        "m = Mul (gate, half)  y = Mul (x, m)",
    ] {
        Case::new(&GELU.replace("m = Mul (x, gate)  y = Mul (m, half)", product))
            .plans("Div+Erf+Add+Mul+Mul")
            .is_tuned_for(&[&[3, 41]])
            .agrees_on(&[&[0, 3]]);
    }
    assert_near_misses(
        GELU,
        "Erf+",
        &[&[3, 41]],
        &[
            ("1.4142135", "1.414"),
            ("{1}", "{1.001}"),
            ("{0.5}", "{0.501}"),
            ("float half", "float[1,1,1] half"),
            ("Div (x, root)", "Div (root, x)"),
            ("Mul (x, gate)", "Mul (d, gate)"),
            ("=> (y)", "=> (y, e)"),
            ("y = Mul (m, half)", "z = Mul (m, half)  y = Add (z, gate)"),
        ],
    );
}

#[test]
fn gelu_by_tanh() {
    let text = "(float[N,6] v, float[6,23] w) => (y)
        <float three = {3}, float cubic = {0.044715}, float slope = {0.7978846}, float one = {1}, float half = {0.5}> {
        x = MatMul (v, w)  h = Mul (x, half)  p = Pow (x, three)  c = Mul (p, cubic)  s = Add (x, c)
        a = Mul (s, slope)  t = Tanh (a)  gate = Add (t, one)  y = Mul (h, gate) }";
    Case::new(text).plans("MatMul+Mul+Pow+Mul+Add+Mul+Tanh+Add+Mul").is_tuned_for(&[&[9, 6]]);
    Case::new(&text.replace("p = Pow (x, three)", "q = Mul (x, x)  p = Mul (x, q)"))
        .plans("MatMul+Mul+Mul+Mul+Mul+Add+Mul+Tanh+Add+Mul")
        .is_tuned_for(&[&[9, 6]]);
    assert_near_misses(
        text,
        "Tanh+",
        &[&[9, 6]],
        &[
            ("{3}", "{2}"),
            ("0.044715", "0.0447"),
            ("0.7978846", "0.8"),
            ("Tanh", "Erf"),
            ("Add (x, c)", "Sub (x, c)"),
        ],
    );
}

#[test]
fn layer_normalisation() {
    let text = "(float[N,S,C] x, float[7] wg, float[7] wb) => (y)
        <int64[1] last = {-1}, int64[1] third = {2}, float two = {2}, float epsilon = {0.01}> {
        mean = ReduceMean (x, last)  c = Sub (x, mean)  q = Pow (c, two)  v = ReduceMean (q, third)
        p = Add (v, epsilon)  d = Sqrt (p)  n = Div (c, d)  s = Mul (wg, n)  y = Add (s, wb) }";
    Case::new(text)
        .plans("ReduceMean+Sub+Pow+ReduceMean+Add+Sqrt+Div+Mul+Add")
        .is_tuned_for(&[&[2, 5, 7]])
        .agrees_on(&[&[2, 5, 1]])
        .agrees_on(&[&[2, 0, 7]])
        .fails_on(&[&[2, 5, 6]]);
    Case::new(&text.replace("Pow (c, two)", "Mul (c, c)").replace("=> (y)", "=> (y, n)"))
        .plans("ReduceMean+Sub+Mul+ReduceMean+Add+Sqrt+Div Mul>Add")
        .is_tuned_for(&[&[2, 5, 7]]);
    assert_near_misses(
        text,
        "Sqrt+",
        &[&[7, 7, 7]],
        &[
            ("{-1}", "{1}"),
            ("third = {2}", "third = {0}"),
            ("two = {2}", "two = {4}"),
            ("ReduceMean (x", "ReduceMean <keepdims = 0> (x"),
            ("ReduceMean (q", "ReduceSum (q"),
            ("Sub (x, mean)", "Sub (mean, x)"),
            ("Pow (c, two)", "Pow (x, two)"),
            ("=> (y)", "=> (y, c)"),
        ],
    );
}

#[test]
fn the_operators_themselves_on_any_axis() {
    for (opset, node) in [
        (20, "Softmax (x)"),
        (20, "Softmax <axis = 1> (x)"),
        (11, "Softmax <axis = 1> (x)"),
        (20, "LayerNormalization (x, w)"),
        (20, "LayerNormalization <axis = 1> (x, w, wide)"),
    ] {
        Case::at_opset(
            opset,
            &format!("(float[N,5,9] x, float[9] w, float[5,9] wide) => (y) {{ y = {node} }}"),
        )
        .plans(node.split(' ').next().unwrap())
        .is_tuned_for(&[&[3, 5, 9]])
        .agrees_on(&[&[0, 5, 9]]);
    }
    Case::new("(float[N,5,9] x, float[5,9] w) => (y) { y = LayerNormalization (x, w) }")
        .agrees_on(&[&[2, 5, 9]]);
}

const ATTENTION: &str =
    "(float[N,H,S,D] q, float[N,H,T,D] k, float[N,H,T,E] v, float[N,H,S,T] mask) => (y)
    <float root = {2.5}, float zero = {0}> {
    t = Transpose <perm = [0, 1, 3, 2]> (k)  p = MatMul (q, t)  d = Div (p, root)  m = Add (mask, d)
    s = Softmax <axis = 3> (m)  nan = IsNaN (s)  z = Where (nan, zero, s)  y = MatMul (z, v) }";

#[test]
fn attention() {
    let (q, k, v): (&[usize], &[usize], &[usize]) = (&[2, 3, 5, 4], &[2, 3, 7, 4], &[2, 3, 7, 6]);
    let case = Case::new(ATTENTION);
    case.plans("Transpose MatMul+Div+Add+Softmax+IsNaN+Where+MatMul")
        .is_tuned_for(&[q, k, v, &[2, 3, 5, 7]])
        .is_tuned_for(&[q, k, v, &[2, 1, 1, 7]])
        .is_tuned_for(&[q, &[2, 1, 7, 4], &[1, 1, 7, 6], &[1, 1, 5, 1]])
        .is_tuned_for(&[&[1, 1, 101, 4], &[1, 1, 37, 4], &[1, 1, 37, 3], &[1, 2, 101, 37]])
        .agrees_on(&[&[2, 3, 1, 4], k, v, &[2, 3, 5, 7]])
        .agrees_on(&[q, &[2, 3, 1, 4], v, &[2, 3, 5, 7]])
        .agrees_on(&[q, &[2, 3, 0, 4], &[2, 3, 0, 6], &[2, 3, 5, 0]])
        .fails_on(&[q, k, v, &[2, 3, 5, 6]])
        .fails_on(&[q, k, &[2, 3, 6, 6], &[2, 3, 5, 7]]);

    let mut wholly_masked = random_inputs(&[q, k, v], 0);
    wholly_masked.push(Tensor::new(&[2, 1, 1, 1], vec![f32::NEG_INFINITY, 0.0]).unwrap());
    case.agrees_for(&wholly_masked);
    let unguarded = Case::new(
        &ATTENTION
            .replace("MatMul (z, v)", "MatMul (s, v)")
            .replace("nan = IsNaN (s)  z = Where (nan, zero, s)", ""),
    );
    unguarded.plans("Transpose MatMul+Div+Add+Softmax+MatMul").agrees_for(&wholly_masked);

    assert_near_misses(
        ATTENTION,
        "+MatMul",
        &[&[2, 3, 4, 4][..]; 4],
        &[
            ("axis = 3", "axis = 2"),
            ("{0}", "{1}"),
            ("IsNaN (s)", "IsNaN (m)"),
            ("Where (nan, zero, s)", "Where (nan, s, zero)"),
            ("Add (mask, d)", "Add (p, d)"),
            ("MatMul (z, v)", "MatMul (z, z)"),
            ("MatMul (z, v)", "MatMul (v, z)"),
            ("=> (y)", "=> (y, s)"),
        ],
    );
}

#[test]
fn a_guarded_softmax_outside_attention() {
    Case::new(&ATTENTION.replace("=> (y)", "=> (y, z)"))
        .plans("Transpose MatMul Div>Add Softmax+IsNaN+Where MatMul")
        .is_tuned_for(&[&[2, 3, 4, 4][..]; 4]);
}
