"""The rules about an ONNX model, a file per family, and the way from a protobuf to the IR and back."""
