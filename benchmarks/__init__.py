"""What measures onnxsmith. Run each from the repository: `python -m benchmarks.NAME`."""
