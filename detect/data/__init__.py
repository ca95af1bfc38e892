"""Pure functions over datasets."""
