# Trains every part, the networks too. tools/data/build_model.py rebuilds the built-in model by it.
networks: train
network:
  voice_steps: 12000
  crops: 512
  detector_steps: 16000
  conversations: 96
  codecs: [gsm, amr, mp3, aac, opus]
  teacher: onnx-community/pyannote-segmentation-3.0
augment: true
cepstra:
  count: 20
asm:
  gaussians: 4  # a voice's statistics are stored whole, and a larger ASM names people no better
  segment_frames: 6
systems:
  cohort: 100
  supervector_gaussians: 128
backend:
  cohort: 250
