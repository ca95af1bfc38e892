"""Types, box geometry and file plumbing that every layer shares."""
