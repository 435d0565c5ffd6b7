"""Small models for the tests of the Python package."""

from pathlib import Path

import onnx.parser

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"


def parsed(text, opset=17, imports=""):
    header = f'<ir_version: 10, opset_import: ["" : {opset}{imports}]>\n'
    return onnx.parser.parse_model(header + text)


def gate():
    return parsed("gate (float[n,3] x) => (float[n,3] y) { y = HardSwish (x) }", 14)


def dense():
    """Its Identity and its second bias can go."""
    return parsed("""
        dense (float[n,2] x) => (float[n,3] y, int64[n] best)
            <float[2,3] w = {1,-2,3,-4,5,-6}, float[3] b = {0.5,1,2}, float[3] c = {1,2,3}> {
            same = Identity (x)
            product = MatMul (same, w)
            bias = Add (b, c)
            y = Add (product, bias)
            best = ArgMax <axis = 1, keepdims = 0> (y)
        }""")


def cycle():
    return parsed('g (float[2] x) => (float[2] y) { "<b>" = Add (x, y)  y = Relu ("<b>") }')


def counting():
    """It takes as long as its input says."""
    return parsed("""
        counting (int64 passes, float[n,n] x) => (float[n,n] y) {
            y = Loop (passes, "", x) <body = pass (int64 i, bool on, float[n,n] a)
                                                  => (bool still, float[n,n] b) {
                still = Identity (on)
                square = MatMul (a, a)
                b = Tanh (square)
            }>
        }""")
