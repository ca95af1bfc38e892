"""From outlines to areas, and from those to plots. Pure functions."""
