"""Label and detection files, a module a format."""
