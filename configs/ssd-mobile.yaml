# Baseline: SSD with SSDLite's heads, on MobileNetV2.
base: lite
model:
  detector: ssd
