"""Fits an accelerator's timing keys to measured layers."""
