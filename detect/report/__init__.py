"""Renders results; computes none."""
