"""Buffer reuse in an ONNX graph."""
