# Baseline: torchvision's SSD on VGG-16, with anchors fitted to the boxes.
base: faster-rcnn-vgg16
model:
  detector: ssd
