"""Decoder-only language models: from a Hugging Face `config.json` to an ONNX graph without weights."""
