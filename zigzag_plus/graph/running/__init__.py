"""The parts of the evaluator."""
