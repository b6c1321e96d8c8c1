"""Gradient features of torch models: loading, token spans, the probe, edits and toy models."""
