"""ONNX alone, with no hardware: loading, binding and shapes."""
