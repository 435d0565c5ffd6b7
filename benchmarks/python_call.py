"""Times `InferenceSession.run` on models of one node, beside ONNX Runtime's, in one process.

It needs a release build of the package: `pip install .`
"""

import functools
import os
import timeit
from collections.abc import Callable

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx.parser
import onnxruntime
import onnxsmith

ROUNDS, CALLS = 15, 5000
MODELS = {
    "Relu": "(float[1,8] x) => (float[1,8] y) { y = Relu (x) }",
    "Identity": "(float[n,8] x) => (float[n,8] y) { y = Identity (x) }",
    "Add": "(float[n,8] x, float[n,8] z) => (float[n,8] y) { y = Add (x, z) }",
    "Add, int64": "(int64[n,8] x, int64[n,8] z) => (int64[n,8] y) { y = Add (x, z) }",
    "MatMul": "(float[8,8] x, float[8,8] z) => (float[8,8] y) { y = MatMul (x, z) }",
    "Softmax": "(float[n,8] x) => (float[n,8] y) { y = Softmax (x) }",
    "ArgMax": "(float[n,8] x) => (int64[1,8] y) { y = ArgMax (x) }",
    "Relu, 1 MB": "(float[256,1024] x) => (float[256,1024] y) { y = Relu (x) }",
}


def best_microseconds(calls: list[Callable[[], object]], count: int) -> list[float]:
    """The calls take turns, so that both meet the same noise."""
    rounds = [[timeit.timeit(call, number=count) for call in calls] for _ in range(ROUNDS)]
    return [1e6 * min(times) / count for times in zip(*rounds, strict=True)]


def main() -> None:
    print(f"{'node':12} {'onnxsmith':>10} {'ORT':>8} {'ratio':>6}   (microseconds for a call)")
    for name, text in MODELS.items():
        model = onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : 17]> g {text}')
        ours = onnxsmith.InferenceSession(model)
        theirs = onnxruntime.InferenceSession(model.SerializeToString())
        feed = {}
        for port in ours.get_inputs():
            shape = [size if isinstance(size, int) else 1 for size in port.shape]
            dtype = np.int64 if "int64" in port.type else np.float32
            feed[port.name] = np.random.default_rng(0).normal(0, 4, shape).astype(dtype)
        np.testing.assert_allclose(ours.run(None, feed), theirs.run(None, feed), rtol=1e-4)
        calls = [functools.partial(session.run, None, feed) for session in (ours, theirs)]
        own, peer = best_microseconds([*calls], CALLS if feed["x"].size < 1000 else CALLS // 20)
        print(f"{name:12} {own:10.2f} {peer:8.2f} {peer / own:6.2f}")


if __name__ == "__main__":
    main()
