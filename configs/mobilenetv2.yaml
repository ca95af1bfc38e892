# The default classifier: MobileNetV2 and one linear layer.
base: mobilenetv2-clahe
model:
  clahe: false
  dense_head: false
training:
  backbone_rate: 0.15
  frozen_layers: 11
