# Classifier: two fine-tuned networks' features, chosen by ant colony and by NCA, and then LDA.
base: mobilenetv2-clahe
model:
  classifier: fusion
  clahe: false
training:
  augmentation: flips
  epochs: 10
  min_steps: 200
  decay_patience: null
  stop_patience: null
