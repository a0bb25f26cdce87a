"""Best mappings, energy and latency of a neural network on an accelerator."""
