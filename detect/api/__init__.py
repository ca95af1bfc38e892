"""The public verbs, a module each."""
