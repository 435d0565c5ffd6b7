//! The textual syntax, and nodes quoted in it.

mod common;

use common::{bytes, int, message, model};
use onnxsmith_graph::{BodyId, Model, quote_node};
use onnxsmith_tensor::Tensor;

const EVERYTHING: &str = r#"<ir_version: 10, opset_import: ["" : 18, "a.b" : 1], producer_name: "p\"\\", metadata_props: ["k": "v"]>
g (float[N,?,-1,"a b"] x, float[] "float", seq(map(int64, optional(bool))) q, opaque(a.b, T) o) => (y) <
  int8[2] "w/1" = {-128, 127},
  uint64 big = {18446744073709551615},
  float16[1] half = {15360},
  int4[3] packed = {241, 2},
  double[3] d = {0.1, -0.0, -nan},
  string[2] s = {"é", ""},
  sparse_tensor(undefined[2]) stale
> {
  ["n/1"] y, "", t = a.b.F:fast <i = -1, f = 1e-7, e: ints = [], l = [inf, 2.0], ts = [float {1.0}], tp = float[2]> (x, "", q)
  z = If (t) <then_branch = b () => (float r) {
    r = Neg (x)
  }>
}

<domain: "a.b", opset_import: ["" : 18], overload: "fast">
F <p, k = "v"> (a) => (c) {
  c = Elu <alpha: float = @p> (a)
}
"#;

#[test]
fn all_of_the_syntax_is_printed_as_it_was_read() {
    let model = Model::parse(EVERYTHING).unwrap();
    assert_eq!(model.to_text().unwrap(), EVERYTHING);
    assert_eq!(
        Model::from_bytes(model.to_bytes().unwrap()).unwrap().to_text().unwrap(),
        EVERYTHING
    );
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.onnxtxt");
    model.write(&path).unwrap();
    assert_eq!(std::fs::read_to_string(&path).unwrap(), EVERYTHING);
    assert_eq!(Model::read(&path).unwrap().to_bytes(), model.to_bytes());
}

#[test]
fn text_means_the_same_as_the_binary_form() {
    let text = "\u{feff}# comment\r\n<ir_version: 10, opset_import: [\"\": 18]>\r\n\
                g (int64 x = {3}) => (y) { y = Op <k = 2> (, x) } # end";
    let attribute = message(5, &[bytes(1, "k"), int(3, 2), int(20, 2)]);
    let scalar = message(2, &[message(1, &[int(1, 7), message(2, &[])])]);
    let expected = model(&[
        message(1, &[bytes(1, ""), bytes(1, "x"), bytes(2, "y"), bytes(4, "Op"), attribute]),
        bytes(2, "g"),
        message(5, &[int(2, 7), bytes(7, [3]), bytes(8, "x")]),
        message(11, &[bytes(1, "x"), scalar]),
        message(12, &[bytes(1, "y")]),
    ]);
    assert_eq!(Model::parse(text).unwrap().to_bytes().unwrap(), expected);
}

#[test]
fn floats_keep_their_bits() {
    let mut random = fastrand::Rng::with_seed(2);
    let values = (0..5000).map(|_| f32::from_bits(random.u32(..))).filter(|x| !x.is_nan());
    let tensor = Tensor::vector(values.chain([f32::MAX, 1e-45, -f32::NAN]).collect());
    let mut model = Model::default();
    let value = model.graph.add_value(BodyId::MAIN, "w".into());
    model.graph.set_initializer(value, onnxsmith_graph::StoredTensor::new(tensor.clone()));
    let again = Model::parse(&model.to_text().unwrap()).unwrap();
    assert_eq!(again.graph[value].initializer.as_ref().unwrap().tensor(), Ok(&tensor));
}

#[test]
fn errors_say_where_and_what_was_expected() {
    let deep = format!("g ({}", "seq(".repeat(10_000));
    for (text, expected) in [
        ("", "line 1, column 1: expected the name of a graph, found the end of the text"),
        (
            "g (x) => (y) {\n \"é\" = Relu(x y)",
            "line 2, column 15: expected `,` or `)`, found \"y\"",
        ),
        ("g (flaot[2] x)", "column 4: expected a type"),
        ("g () => () { y = A <m = edge> () }", "column 25: expected a value (a string needs"),
        ("g () => () { y = A <m = []> () }", "an empty list needs a type"),
        ("g () => () { y = A <m = [1, 2.5]> () }", "column 29: expected a 64-bit integer"),
        ("g () => () <float w = {1e39}> {}", "within the range"),
        ("g () => () <float16 w = {1.5}> {}", "the bits of a float16"),
        ("g (\"x) => () {}", "column 4: expected `\"`"),
        ("<version: 1>", "expected one of ir_version"),
        (&deep, "nested deeper than"),
    ] {
        let error = Model::parse(text).unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn what_text_cannot_hold_is_refused() {
    let node =
        |attribute: &[Vec<u8>]| model(&[message(1, &[bytes(3, "n"), message(5, attribute)])]);
    for (file, cause) in [
        (node(&[bytes(1, "v"), int(20, 11), bytes(22, "")]), "node n: attribute v: text cannot"),
        (node(&[bytes(1, "v"), bytes(4, [0xff])]), "not UTF-8"),
        (model(&[message(5, &[int(2, 1), bytes(8, "w")])]), "tensor w"),
        ([model(&[]), bytes(20, "")].concat(), "training"),
    ] {
        let error = Model::from_bytes(file).unwrap().to_text().unwrap_err();
        assert!(error.cause.contains(cause), "{error}");
    }
}

#[test]
fn mutated_text_is_refused_or_prints_stably() {
    let (original, mut random) = (Vec::from_iter(EVERYTHING.chars()), fastrand::Rng::with_seed(3));
    let mut loaded = 0;
    for _ in 0..2000 {
        let mut text = original.clone();
        let position = random.usize(..text.len());
        match random.u8(..4) {
            0 => text.truncate(position),
            1 => drop(text.remove(position)),
            _ => text[position] = *random.choice(&original).unwrap(),
        }
        let Ok(Ok(printed)) = Model::parse(&String::from_iter(text)).map(|m| m.to_text()) else {
            continue;
        };
        loaded += 1;
        assert_eq!(Model::parse(&printed).unwrap().to_text().unwrap(), printed);
    }
    assert!(loaded > 100);
}

#[test]
fn a_quote_is_one_safe_line_with_spans() {
    let text = "g () => () { [label] \"é\" = Op <l = [1,2,3,4,5,6,7,8,9], g = b () => () {}> \
                (x, \"\", \"a\n\u{1b}\u{202e}\") }";
    let graph = Model::parse(text).unwrap().graph;
    let node = &graph[graph.first_node(BodyId::MAIN).unwrap()];
    let quote = quote_node(&graph, node, &|v| (graph[v].name == "x").then(|| "int32[1]".into()));
    assert_eq!(
        quote.text,
        r#""é" = Op <l = [1, 2, 3, 4, 5, 6, 7, 8, …], g = b {…}> (x: int32[1], "", "a\n\u{1b}\u{202e}")"#
    );
    let spans = [&quote.outputs[0], &quote.operator, &quote.attributes[1].1, &quote.inputs[0]];
    let parts = spans.map(|span| &quote.text[span.clone()]);
    assert_eq!(parts, ["\"é\"", "Op", "g = b {…}", "x: int32[1]"]);

    let mut wide = node.clone();
    wide.inputs = vec![node.input(0); 1000];
    let quote = quote_node(&graph, &wide, &|_| None);
    assert!(quote.text.len() < 200);
    assert_eq!(&quote.text[quote.inputs[999].clone()], "…");
}
