"""Timings against well-tuned alternatives. Not part of the installed package."""
