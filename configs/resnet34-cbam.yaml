# The flagship: Faster R-CNN on ResNet-34, with a stem of three 3x3 convolutions followed by CBAM.
model:
  detector: faster-rcnn
  backbone: resnet34d.ra2_in1k
  cbam: true
