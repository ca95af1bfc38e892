# Baseline: torchvision's Faster R-CNN on VGG-16, with anchors fitted to the boxes.
model:
  detector: anchor-faster-rcnn
  backbone: vgg16.tv_in1k
  cbam: false
  pyramid: true
  background_iou: 0.3
training:
  learning_rate: 0.002
  backbone_rate: 0.03
  frozen_share: 0.3
  frozen_layers: 4
  batch_size: 4
