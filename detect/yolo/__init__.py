"""The adapter to Ultralytics, an optional extra. It only ever runs in a process of its own."""
