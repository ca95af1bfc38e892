"""The training data of the shipped models `leaves` and `lesions`."""
