# The flagship: Faster R-CNN on ResNet-34, with a stem of three 3x3 convolutions followed by CBAM.
model:
  backbone: resnet34d.ra2_in1k
  cbam: true
  cbam_norm: true
