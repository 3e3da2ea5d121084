"""The engine's tuned numbers, each with how it was chosen. They are not user settings.

Scores are natural log odds, and a cell is 0.16 s. "Tuned" means the best value found on the
programmes of tools/data/make_programmes.py, seeds 0 to 2. "By design" means that it follows from a
goal of latency, memory or time. A model's calibrations make the scores comparable across models.

numba freezes constants into its cache, and does not notice an edit of this file: delete the
`__pycache__` folders after one.
"""

from dataclasses import dataclass

# Speech
MIN_SPEECH_ODDS = 1.5  # tuned: a turn bridges its pauses, so a doubtful cell is better left out
USUAL_CHANGE_ODDS = -3.5  # by design, without a segmentation net: a change every 5 s
NARROWBAND_ABOVE_HZ = 4400  # by design: clear of a telephone line's edge
NARROWBAND_LOG_POWER = -8.0  # measured: about -4 in wide-band speech, -9 to -11 on a telephone
ALIGNED_GAUSSIANS = 2  # by design, for time: the Gaussians that share each frame

# Turns
PAUSE_CELLS = 6  # by design: a second's silence ends a turn
TRACEBACK_CELLS = 22  # by design: a turn is final within 5 s of its end
MIN_TURN_CELLS = 3  # by design: less than half a second says nothing of a voice
MAX_TURN_CELLS = 187  # by design: subscribers get a turn at least every 30 s


@dataclass(frozen=True)
class ChangeSettings:
    """Online change detection. All tuned."""

    min_onset: float = 6.0  # the summed speech odds that open a turn
    min_gain: float = -0.5  # by which the path that changes voice must lead
    odds_weight: float = 0.7  # of the segmentation net's odds of a change
    known_voice_odds: float = -0.5  # of one recent voice against a new one
    own_voice_s: float = 3.0  # how much of its voice's earlier speech stands behind the open turn
    haste: float = 0.5  # further gain asked of a change, divided by the seconds since it


# Online clustering
RECENT_VOICES = 6  # by design, for time: those that change detection compares with
NEW_VOICE_ODDS = 1.0  # tuned: of a new voice, against one that was heard for USUAL_VOICE_S
USUAL_VOICE_S = 10.0  # by design: only the unit of the prior above
FAMILIARITY = 0.3  # tuned: the power of a voice's seconds in that prior
MAX_VOICES = 256  # by design, for memory
VOICE_HALF_LIFE_TURNS = 2000  # by design: a full table forgets by speech heard, halved this often
MAX_VOICE_S = 1800.0  # by design: older speech fades, so that the sums keep their precision

# Resegmentation
CHAPTER_CELLS = 3750  # by design, for time and memory: ten minutes are resegmented together
RESEGMENTATION_ROUNDS = 2  # tuned
EVIDENCE_PER_S = 15.0  # tuned: the weight of a second's embedding in the Viterbi pass
SWITCH_COST = 1.0  # tuned: of a change of voice, before the segmentation net's odds are taken off
MIN_SWITCH_COST = 2.0  # tuned
SWITCH_ODDS_WEIGHT = 0.7  # tuned

# The verifier
VERIFIER_PIECE_CELLS = 32  # by design, for time: it embeds about 5 s at once
SETTLED_CELLS = 40  # measured: by this age, a change within that piece has nearly always been found
VERIFIER_GROWTH_OPEN = 2.2  # by design, for time: it runs again when its span has grown this much
VERIFIER_GROWTH_FINAL = 1.25  # the same, when the turn closes
CLIP_PIECES = 6  # by design, for time: of one clip

# Naming
RESCORE_AGES = (9, 15, 25, 40, 70, 120)  # tuned: the ages, in cells, at which an open turn is named
BEYOND_DOUBT = 0.97  # by design, for time: a turn this sure is not named again until it has settled
NEAREST_COHORT = 30  # tuned: the cohort voices that normalise a score
STRANGER_ODDS = 0.7  # tuned: strangers are four voices in ten
MIN_ROSTER = 13  # tuned: with fewer people enrolled, strangers are commoner
LOOKALIKES = 28  # set by hand on EmoDB: how much a rival speaker's fit counts for the stranger
FAR_VOICE = 0.24  # measured: clean voices lie closer than this to the background ASM
FAR_PROFILE = 0.12  # half of that, since a profile's noisy copy halves its distance

# Enrollment
MIN_ENROLL_S = 10.0  # by design: documented to users
PROFILE_PIECES = 12  # by design, for time: the verifier's pieces of the enrollment audio
ROOM_PIECES = 3  # the same, of its copy in simulated rooms
TELEPHONE_PIECES = 6  # and of its copy on the telephone

# Calibration
TARGET_PRIOR = 0.05  # by design: the share of true trials at which errors are weighed
FEW_PEOPLE_MARGIN = 0.8  # set by hand: divided by the number of people, it raises the threshold
ONE_SESSION_SLOPE = 0.6  # set by hand: one session hides how much a voice varies
