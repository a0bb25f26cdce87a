"""Shape rules, a file per family of operators. An operator with no rule here gets ONNX's own."""
