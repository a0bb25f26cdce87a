"""The rules about an accelerator and a mapping file, held against the layers of a model. No ONNX, no search."""
