"""Runs beside one release of ONNX Runtime, so on Python 3.8 too, and says which models it loads.

Its arguments are a file with a model in hexadecimal on each line, and the line to start at.
"""

import sys
from pathlib import Path

import onnxruntime

onnxruntime.set_default_logger_severity(4)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
for line in Path(sys.argv[1]).read_text().splitlines()[int(sys.argv[2]) :]:
    try:
        model = bytes.fromhex(line)
        onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        print("answer loads")
    except Exception as error:
        signs = ("Could not find an implementation", "Failed to find kernel", "Kernel not found")
        is_missing = any(sign in str(error) for sign in signs)
        print("answer", "missing" if is_missing else "fails " + " ".join(str(error).split()))
