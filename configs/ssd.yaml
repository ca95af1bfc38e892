# Baseline: torchvision's SSD on VGG-16, with anchors fitted to the boxes.
base: faster-rcnn-vgg16
model:
  detector: ssd
training:
  learning_rate: 0.001
  backbone_rate: 0.1
  frozen_share: 0.05
