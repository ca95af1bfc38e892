# Baseline: Fast R-CNN on VGG-16, with OpenCV's maximally stable regions as its fixed proposals.
base: faster-rcnn-vgg16
model:
  detector: fast-rcnn
  matched_iou: 0.4
