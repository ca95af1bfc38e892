# The flagship: Faster R-CNN on ResNet-34, with a stem of three 3x3 convolutions followed by CBAM.
model:
  detector: faster-rcnn
  backbone: resnet34d.ra2_in1k
  cbam: true
  wide_stem: false
  fixed_batch_norm: true
  channels: 48
  separable: true
  region_samples: 4
training:
  heads: lesions
  distilled: true
  optimizer: muon-small
  learning_rate: 0.005
  fine_tuning_frozen_layers: 9
  fine_tuning_rate: 0.8
  backbone_rate: 0.4
  frozen_share: 0.03
  flip_averaging: 2
