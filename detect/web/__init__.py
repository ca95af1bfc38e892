"""The annotator and the served page, on one server."""
