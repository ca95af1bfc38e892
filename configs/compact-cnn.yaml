# Classifier: four 2×2 convolutions, from random weights.
model:
  classifier: compact-cnn
training:
  weights: random
  input_size: 224
  batch_size: 32
  epochs: 100
  min_steps: 500
  optimizer: muon
  learning_rate: 0.002
