# Baseline: SSD with SSDLite's heads, on MobileNetV2.
base: lite
model:
  detector: ssd
  inner_share: 1
training:
  weights: imagenet
  learning_rate: 0.003
  backbone_rate: 0.3
