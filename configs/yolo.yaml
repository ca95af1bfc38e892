# Baseline: Ultralytics' current YOLO, an optional extra under the AGPL. See docs/baselines.md.
model:
  detector: yolo
  backbone: yolo26n
training:
  weights: coco
  # Its defaults are made for long runs on large data; these do better on a few hundred leaves.
  ultralytics: {nbs: 8, warmup_epochs: 0.5, mosaic: 0, flipud: 0.5, scale: 0.25, hsv_s: 0.2}
