"""Turns the nodes of an ONNX model into loop nests, with a file per family of operators."""
