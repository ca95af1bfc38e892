# The same Faster R-CNN on a mobile backbone: the first choice on a laptop.
model:
  backbone: mobilenetv2_100.ra_in1k
  cbam: false
  fixed_batch_norm: true
  separable: true
training:
  optimizer: muon
  backbone_rate: 0.3
  frozen_share: 0.03
