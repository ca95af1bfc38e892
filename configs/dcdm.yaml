# Classifier: six convolutions and three dense layers at 272×363, from random weights.
model:
  classifier: dcdm
training:
  weights: random
  input_size: 272
  batch_size: 8
  epochs: 50
  min_steps: 500
  optimizer: muon
  learning_rate: 0.0004
