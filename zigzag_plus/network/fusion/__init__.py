"""Fused segments: consecutive steps that run tile by tile under shared loops."""
