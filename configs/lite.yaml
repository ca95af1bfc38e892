# The same Faster R-CNN on a mobile backbone: the first choice on a laptop.
model:
  detector: faster-rcnn
  backbone: mobilenetv2_100.ra_in1k
  cbam: false
  fixed_batch_norm: true
  inner_share: 0.5
  channels: 48
  separable: true
  region_samples: 4
training:
  weights: lesions
  optimizer: muon
  learning_rate: 0.005
  fine_tuning_rate: 0.8
  backbone_rate: 0.5
  frozen_share: 0.03
  fine_tuning_frozen_layers: 5
