# Baseline: YOLOv5n, as Ultralytics builds it today.
base: yolo
model:
  backbone: yolov5n
