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
  # Fitted by tools/data/tune.py. The thresholds of `change` and `within` are then raised by about 0.1, and
  # `within` trusts short speech less: joining two people in one room is worse than parting one.
  # The programmes enroll nobody by telephone, so they cannot tell what `mismatch` should be across recordings.
  scales:
    change: {half_s: 2.8, threshold: 0.72, slope: 54, doubt: 1.2, narrow: -0.04, mismatch: -0.06}
    within: {half_s: 4.0, threshold: 0.68, slope: 50, doubt: 0.7, narrow: -0.04, mismatch: -0.06}
    map_within: {share: 0}
    across: {half_s: 3.04, threshold: 0.17, slope: 24.7, doubt: 0.45, cohort: 0.7, share: 0.71}
    map_across: {half_s: 22.5, threshold: 0.23, slope: 26.6, doubt: 0.08, narrow: 0.13, share: 0.55}
