"""If, Loop, Scan, sequences, optionals and local functions, against ONNX Runtime."""

import random

import numpy as np
import onnx
import pytest
import written
from command import Refused
from compare import assert_none, difference
from oracle import assert_equivalent, run_in_onnxruntime
from shapes import stored_shape_mismatches


def parse(text, opset=17):
    """At an IR version that has defaults for the attributes of functions."""
    return written.parse(text, opset, ir_version=10)


def floats(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


GROWING = """
g (int64 trips, float[n,3] x) => (float[?,3] grown, float[?,3] sums) {
  grown, sums = Loop (trips, "", x) <body = b (int64 i, bool c, float[?,3] a)
      => (bool d, float[?,3] next, float[3] sum) {
    d = Identity (c)
    next = Concat <axis = 0> (a, x)
    axes = Constant <value = int64[1] {0}> ()
    sum = ReduceSum <keepdims = 0> (next, axes)
  }>
}"""

WHILE = """
g (float[2] x, float limit) => (float[2] y, int64[?] steps) <bool go = {1}> {
  y, steps = Loop ("", go, x) <body = b (int64 i, bool c, float[2] a)
      => (bool d, float[2] next, int64 step) {
    magnitude = Abs (a)
    next = Add (magnitude, magnitude)
    largest = ReduceMax <keepdims = 0> (next)
    d = Less (largest, limit)
    step = Identity (i)
  }>
}"""

# The first pass sees [2] twice, so Facts of that pass alone would fold the second Shape wrongly.
SWAPPING = """
g (int64 trips, float[2] x, float[3] z)
    => (float[?] a2, float[?] b2, float[?] c2, int64[?,1] sizes) {
  a2, b2, c2, sizes = Loop (trips, "", x, x, z)
    <body = b (int64 i, bool go, float[?] a, float[?] b, float[?] c)
      => (bool d, float[?] a1, float[?] b1, float[?] c1, int64[1] size) {
    d = Identity (go)
    a1 = Identity (b)
    b1 = Identity (c)
    c1 = Neg (a)
    size = Shape (a)
  }>
}"""

NESTED = """
g (bool flag, float[n,2] x) => (float[?,2] y) <int64 trips = {2}> {
  y = Loop (trips, "", x) <body = b (int64 i, bool c, float[?,2] a) => (bool d, float[?,2] next) {
    d = Identity (c)
    next = If (flag) <
      then_branch = t () => (float[?,2] u) { u = HardSwish (a) },
      else_branch = e () => (float[?,2] v) { v = Concat <axis = 0> (a, x) }>
  }>
}"""

LIST = """
g (float[4,n] x) => (float[?,?,?] stacked, float[?] last, int64 count)
  <int64 back = {-1}, int64 one = {1}> {
  rows = SplitToSequence <keepdims = 0> (x)
  last = SequenceAt (rows, back)
  fewer = SequenceErase (rows, one)
  doubled = Add (last, last)
  more = SequenceInsert (fewer, doubled, back)
  joined = ConcatFromSequence <axis = -1, new_axis = 1> (more)
  axes = Constant <value = int64[1] {0}> ()
  stacked = Unsqueeze (joined, axes)
  count = SequenceLength (fewer)
}"""

APPENDING = """
g (int64 trips, float[2,n] x) => (float[?,?] y) {
  empty = SequenceEmpty ()
  first = SequenceInsert (empty, x)
  all = Loop (trips, "", first) <body = b (int64 i, bool c, seq(float[?,?]) items)
      => (bool d, seq(float[?,?]) more) {
    d = Identity (c)
    item = SequenceAt (items, i)
    longer = Concat <axis = 0> (item, x)
    more = SequenceInsert (items, longer)
  }>
  y = ConcatFromSequence <axis = 0> (all)
}"""

MAPPING = """
g (seq(float[?,2]) items, optional(float[2]) bias) => (seq(float[?,2]) shifted) {
  has = OptionalHasElement (bias)
  shift = If (has) <
    then_branch = t () => (float[2] u) { u = OptionalGetElement (bias) },
    else_branch = e () => (float[2] v) { v = Constant <value = float[2] {1, 2}> () }>
  shifted = SequenceMap (items, shift) <body = b (float[?,2] a, float[2] s)
      => (float[?,2] c) { c = Add (a, s) }>
}"""

FUNCTIONS = """
g (float[n,3] x, bool flag) => (float[n,3] y, float[n,3] z) {
  t = local.Block <slope = 0.5> (x, flag)
  y = local.Block (t, flag)
  z = local.Leak (x)
}
<domain: "local", opset_import: ["" : 17, "local" : 1]>
Block <slope: float = 0.25> (a, c) => (b) {
  b = If (c) <
    then_branch = t () => (float[n,3] u) { u = local.Leak <slope: float = @slope> (a) },
    else_branch = e () => (float[n,3] v) { v = HardSwish (a) }>
}
<domain: "local", opset_import: ["" : 17]>
Leak <slope> (a) => (b) { t = Neg (a) b = LeakyRelu <alpha: float = @slope> (t) }"""

YES, NO = np.array(True), np.array(False)
CASES = {
    "growing": (GROWING, 11, [[np.array(n), floats(2, 3)] for n in (0, 1, 3)]),
    "while": (WHILE, 7, [[floats(2), np.array(50, np.float32)]]),
    "swapping": (SWAPPING, 7, [[np.array(n), floats(2), floats(3)] for n in (0, 1, 5)]),
    "nested": (NESTED, 7, [[flag, floats(3, 2)] for flag in (YES, NO)]),
    "list": (LIST, 7, [[floats(4, 3)]]),
    "appending": (APPENDING, 13, [[np.array(n), floats(2, 3)] for n in (0, 2)]),
    "mapping": (MAPPING, 17, [[[floats(1, 2), floats(3, 2)], bias] for bias in (floats(2), None)]),
    "functions": (FUNCTIONS, 7, [[floats(2, 3), flag] for flag in (YES, NO)]),
}
each_case = pytest.mark.parametrize("name", CASES)


def model_of(name):
    return parse(CASES[name][0])


@each_case
def test_run(onnxsmith, name):
    model = model_of(name)
    assert onnxsmith.check(model) == []
    for inputs in CASES[name][2]:
        assert_none([difference(onnxsmith.run(model, inputs), run_in_onnxruntime(model, inputs))])


@each_case
def test_inferred_shapes_hold(onnxsmith, name):
    model = model_of(name)
    inferred, _ = onnxsmith.infer(model)
    onnx.checker.check_model(inferred, full_check=True)
    for inputs in CASES[name][2]:
        assert_none(stored_shape_mismatches(model, inferred, inputs))


@each_case
@pytest.mark.parametrize("direction", ["down", "up"])
def test_conversion(onnxsmith, name, direction):
    model, (_, oldest, input_sets) = model_of(name), CASES[name]
    result = onnxsmith.fix(model, "--opset", oldest if direction == "down" else 23)
    assert_equivalent(result, model, input_sets)


def test_a_loop_keeps_the_sizes_that_no_pass_changes(onnxsmith):
    inferred, report = onnxsmith.infer(parse(GROWING))
    body = inferred.graph.node[0].attribute[0].g
    assert [port.name for port in body.value_info] == ["axes"]
    assert "Loop" in report["diagnostics"][0]["message"]
    inferred, _ = onnxsmith.infer(parse(GROWING.replace("float[?,3] grown", "float[?,?] grown")))
    sizes = inferred.graph.output[0].type.tensor_type.shape.dim
    assert [size.dim_value for size in sizes] == [0, 3]


@pytest.mark.parametrize("seed", range(12))
def test_scan(onnxsmith, seed):
    choose = random.Random(seed)
    axes = [choose.randrange(-3, 3) for _ in range(3)]
    flags = [choose.randrange(2) for _ in range(3)]
    text = f"""
    g (float[2,3] start, float[?,?,?] x, float[?,?,?] y) => (float[2,3] end, float[?,?,?] all) {{
      end, all = Scan (start, x, y) <num_scan_inputs = 2,
        scan_input_axes = {axes[:2]}, scan_input_directions = {flags[:2]},
        scan_output_axes = {axes[2:]}, scan_output_directions = {flags[2:]},
        body = b (float[2,3] s, float[2,3] a, float[2,3] c) => (float[2,3] next, float[2,3] part) {{
          part = Mul (s, a)
          next = Add (part, c)
      }}>
    }}"""
    scanned = [np.ascontiguousarray(np.moveaxis(floats(4, 2, 3) + i, 0, axes[i])) for i in (0, 1)]
    model, inputs = parse(text), [floats(2, 3), *scanned]
    assert_none([difference(onnxsmith.run(model, inputs), run_in_onnxruntime(model, inputs))])


@pytest.mark.parametrize("direction", [0, 1])
def test_scan_at_opset_8_pads_each_item_of_the_batch(onnxsmith, direction):
    text = f"""
    g (int64[2] lengths, float[2,3] start, float[2,4,3] x) => (float[2,3] end, float[2,4,3] all) {{
      end, all = Scan (lengths, start, x) <num_scan_inputs = 1, directions = [{direction}],
        body = b (float[3] s, float[3] a) => (float[3] next, float[3] part) {{
          part = Mul (s, a)
          next = Add (part, a)
      }}>
    }}"""
    model, inputs = parse(text, opset=8), [np.array([4, 2]), floats(2, 3), floats(2, 4, 3)]
    assert_none([difference(onnxsmith.run(model, inputs), run_in_onnxruntime(model, inputs))])


def test_a_changed_subgraph_must_run_to_be_verified(onnxsmith):
    # A branch runs even if the inputs would take the other one, but a loop needs a pass.
    onnxsmith.fix(parse(NESTED), "--opset", 11, inputs=[NO, floats(3, 2)])
    with pytest.raises(Refused, match="ran on no input"):
        onnxsmith.fix(parse(GROWING), "--opset", 11, inputs=[np.array(0), floats(3, 3)])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (NESTED.replace("u = HardSwish (a)", "u = Cast <to = 7> (a)"), "int64 and float"),
        (WHILE.replace(", int64 step) {", ") {"), "2 outputs"),
        (WHILE.replace("bool c, ", ""), "2 inputs"),
        (LIST.replace("back = {-1}", "back = {7}"), "position 7"),
        (FUNCTIONS.replace("t = Neg (a)", "t = local.Block (a, a)"), "recursive"),
    ],
    ids=["branches", "outputs", "inputs", "position", "recursion"],
)
def test_faults(onnxsmith, text, words):
    errors = onnxsmith.check(parse(text))
    assert any(words in error["message"] for error in errors), errors


def test_a_failure_in_a_subgraph_names_both_nodes(onnxsmith):
    text = APPENDING.replace("SequenceAt (items, i)", "SequenceAt (items, trips)")
    with pytest.raises(Refused, match=r'Loop that gives "all".*SequenceAt.*position 5'):
        onnxsmith.run(parse(text), [np.array(5), floats(2, 3)])
