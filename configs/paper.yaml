# The published method, to the letter. It needs a GPU: see docs/models.md.
model:
  detector: anchor-faster-rcnn
  backbone: resnet34d.ra2_in1k
  cbam: true
  stem_downsampling: false
  fixed_batch_norm: true
  matched_iou: 0.5
  background_iou: 0.2
training:
  epochs: 20
  min_steps: 0
  batch_size: 8
  optimizer: sgd
  learning_rate: 0.001
  backbone_rate: 1
  frozen_share: 0
