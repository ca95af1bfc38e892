"""The one evaluation harness."""
