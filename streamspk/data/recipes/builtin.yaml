# The model that ships with streamspk. The model card gives the command.
networks: train
network:
  voice_steps: 7500
  detector_steps: 13000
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
