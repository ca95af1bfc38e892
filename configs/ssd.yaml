# Baseline: torchvision's SSD on VGG-16, with anchors fitted to the boxes.
base: faster-rcnn-vgg16
model:
  detector: ssd
training:
  # Muon's steps are too large for heads that read 4,608 values each.
  optimizer: adamw
  learning_rate: 0.0002
  backbone_rate: 0.5
  frozen_share: 0.05
