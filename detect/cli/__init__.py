"""The `lesion` command. It parses and prints; the work is one call of the Python API."""

from detect.cli.app import main as main
