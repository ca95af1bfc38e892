# Classifier: CLAHE, MobileNetV2 and a head of two dense layers.
model:
  classifier: pretrained
  backbone: mobilenetv2_100.ra_in1k
  clahe: true
  fixed_batch_norm: true
training:
  input_size: 224
  batch_size: 16
  epochs: 30
  min_steps: 500
  optimizer: muon
  learning_rate: 0.002
  backbone_rate: 0.3
  frozen_share: 0.02
  decay_patience: 8
  stop_patience: 16
