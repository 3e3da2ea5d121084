"""From samples to the filterbank, its level, cepstra and the energy VAD."""
