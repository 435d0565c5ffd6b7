"""Puts models that PyTorch and MXNet saved through `onnxsmith import`."""
