"""Training batches, as NumPy arrays: what each task feeds its networks."""
