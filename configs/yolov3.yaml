# Baseline: YOLOv3, as Ultralytics builds it today. On a CPU, take the backbone yolov3-tiny.
base: yolo
model:
  backbone: yolov3
