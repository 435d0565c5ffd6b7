"""Puts files that tf2onnx, skl2onnx and ONNX Runtime wrote through onnxsmith."""
