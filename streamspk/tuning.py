"""The tracker's constants. Scores are natural log odds, and a cell is 0.16 s.

They are not user settings. They were chosen on the development programmes, and a model's scales
make them hold for that model.
"""

from typing import NamedTuple

PAUSE_CELLS = 6
TRACEBACK_CELLS = 22
SHORTEST_TURN_CELLS = 3
LONGEST_TURN_CELLS = 187
MAX_VOICES = 256


class ChangeSettings(NamedTuple):
    min_onset: float = 6.0  # summed speech odds that open a turn
    min_gain: float = -0.5
    odds_weight: float = 0.7  # of the detector's odds of a change
    known_voice: float = -0.5  # prior odds of one recent voice against a new one
    own_voice_s: float = 3.0  # how much of its voice's earlier speech stands behind the open turn
    haste: float = (
        0.5  # the further gain asked of a change one second old, and in inverse proportion
    )


class RefineSettings(NamedTuple):
    evidence: float = 15.0  # the weight of a second's voiceprint in the Viterbi pass
    switch: float = 1.0  # the cost of a change of voice, less the detector's weighted odds of one
    min_switch: float = 2.0
    odds_weight: float = 0.7


class Settings(NamedTuple):
    changes: ChangeSettings = ChangeSettings()
    refine: RefineSettings = RefineSettings()
