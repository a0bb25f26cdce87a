"""The formulas of docs/cost-model.md, compiled. The search calls these same functions."""
