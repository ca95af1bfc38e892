# Baseline with outlines: YOLO26n-seg. It needs labels that have polygons or masks.
base: yolo
model:
  backbone: yolo26n-seg
