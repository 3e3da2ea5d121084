"""The engine's tuned numbers, each with how it was chosen. They are not user settings.

Scores are natural log odds, and a cell is 0.16 s. "Tuned" means the best value found on the
programmes and interviews that tools/data makes, of training and development speakers, and on real
conversations. "By design" means that it follows from a goal of latency, memory or time. A model's
calibrations make the scores comparable across models.

numba freezes constants into its cache, and does not notice an edit of this file: delete the
`__pycache__` folders after one.
"""

from dataclasses import dataclass
from typing import NamedTuple

# Speech
FORMAT_1_SPEECH_ODDS = 1.5  # tuned: asked of a net of that format, which takes bumps for speech
MIN_OVERLAP_ODDS = 1.0  # tuned: a shout can pass for two people
USUAL_CHANGE_ODDS = -3.5  # by design, without a segmentation net: a change every 5 s
NARROWBAND_ABOVE_HZ = 4400  # by design: clear of a telephone line's edge
NARROWBAND_LOG_POWER = -8.0  # measured: about -4 in wide-band speech, -9 to -11 on a telephone
ALIGNED_GAUSSIANS = 2  # by design, for time: the Gaussians that share each frame

# Turns
PAUSE_CELLS = 7  # by design: more than a second's silence ends a turn
BRIDGED_CELLS = 10  # tuned: with hindsight, one voice's turn goes on over a pause this long
MAX_PIECE_CELLS = 22  # by design: a turn is final within 5 s of its end
MIN_TURN_CELLS = 3  # by design: less than half a second says nothing of a voice
MAX_TURN_CELLS = 187  # by design: subscribers get a turn at least every 30 s
SURE_CHANGE_ODDS = 0.0  # tuned: above these, a live turn begins before its piece is embedded


@dataclass(frozen=True)
class ChangeSettings:
    """Change detection. All tuned."""

    min_onset: float = 6.0  # the summed speech odds that open a piece
    min_gain: float = -2.0  # at which a cut is made without waiting for the piece to grow too long
    min_cells: float = 5  # of a piece that ends with a cut
    embedding_weight: float = 1.0  # of the ratio that the two sides are one voice
    odds_weight: float = 0.7  # of the segmentation net's odds of a change
    haste: float = 0.5  # further gain asked of a change, divided by the seconds since it


@dataclass(frozen=True)
class PieceSettings:
    """What a cut's gain means, and which pieces the verifier embeds."""

    even_gain: float = -1.2  # measured: half of the cuts with this gain are changes of voice
    odds_per_gain: float = 0.6  # measured, by logistic regression
    max_odds: float = 4.0  # measured: no gain is surer than this, either way
    pause_odds: float = 0.3  # measured: of a change of voice across a pause
    look_odds: float = -1.5  # by design, for time: above these, a live piece is embedded early too
    look_cells: int = 9  # by design: a name within 2 s
    max_growth: float = 1.3  # by design, for time: until then, the early embedding serves
    continues_odds: float = -3.5  # tuned: below these, a piece is added to the last one unverified
    min_extended_s: float = 1.5  # tuned: the verified speech that the last one must have
    max_extended_s: float = 5.0  # tuned: from this length on, the next piece is verified


@dataclass(frozen=True)
class ClusterSettings:
    """Clustering. All tuned. Thresholds are cosines, relative to the calibration's own."""

    first_threshold: float = 1.0  # a factor, for the average linkage
    merge_offset: float = 0.13
    per_agreement: float = 0.4
    large_s: float = 30.0  # a cluster with less speech is small
    per_smallness: float = 0.11  # times log(large_s / seconds)
    stray_s: float = 10.0  # a cluster with less speech is stray,
    stray_share: float = 0.3  # if it also has less than this share of the other's
    per_stray: float = 0.25  # times the log of that limit over its seconds
    least_stray: float = 0.3  # a factor: a stray that is less alike stands, however short
    per_change_odds: float = 0.11  # times the mean log odds of the changes between two clusters
    merge_odds: float = 2.0  # that two clusters which only just pass their threshold are one person
    odds_per_margin: float = 20.0
    another: float = 0.007  # the prior, at a change, of a voice that has no cluster
    trust: float = 0.6  # of the odds in a membership, since the clusters were fitted to them


@dataclass(frozen=True)
class ResegmentationSettings:
    """The Viterbi pass over cells. All tuned."""

    evidence_per_s: float = 15.0  # the weight of a second's embedding
    piece_weight: float = 0.5  # what a cell gains in the cluster of its piece
    switch_cost: float = 1.0  # of a change of voice, before the segmentation net's odds of one
    min_switch_cost: float = 2.0
    odds_weight: float = 0.7
    moved_membership: float = 0.7  # of a cell that leaves its piece's cluster


@dataclass(frozen=True)
class OverlapSettings:
    """Overlapped speech, with hindsight."""

    min_cells: int = 2  # tuned: a shorter overlap goes to one voice only
    joined_cells: int = 2  # tuned: a turn that is this near is lengthened over it
    reach_cells: int = 187  # by design: the second voice must have been heard within 30 s
    nearest_of_many: float = 0.6  # by design: that it is the nearest voice, of several others


CHANGES = ChangeSettings()
OVERLAP = OverlapSettings()
PIECES = PieceSettings()
CLUSTERS = ClusterSettings()
# Live, a small cluster may be someone who has only just begun.
LIVE_CLUSTERS = ClusterSettings(merge_offset=0.18, merge_odds=0.5, another=0.02, trust=0.8)
RESEGMENTATION = ResegmentationSettings()

# Voices
CHAPTER_CELLS = 3750  # by design, for time and memory: ten minutes are clustered together offline
LIVE_PIECES = 48  # tuned, and for memory: so many pieces are clustered together live
CLUSTERED_VOICES = 8  # by design, for time: of more settled voices, only the nearest join in
MIN_ALONE_CELLS = 3  # by design: a piece with fewer is all overlap, and adds nothing to its voice
MIN_PIECE_WEIGHT = 0.01  # by design: no voiceprint is empty
MAX_VOICES = 256  # by design, for memory
VOICE_HALF_LIFE_PIECES = 5000  # by design: a full table forgets by speech heard, halved this often
MAX_VOICE_S = 1800.0  # by design: older speech fades, so that the sums keep their precision

# The verifier, on a clip
VERIFIER_PIECE_CELLS = 32  # by design, for time: it embeds about 5 s at once
CLIP_PIECES = 6  # by design, for time

# Naming
NEAREST_COHORT = 30  # tuned: the cohort voices that normalise a score
STRANGER_ODDS = 0.7  # tuned: strangers are four voices in ten
MIN_ROSTER = 13  # tuned: with fewer people enrolled, strangers are commoner
CONTEXT_REACH = 5  # by design: a voice is judged beside those whose numbers are this near its own
MIN_OPEN_MEMBERSHIP = 0.95  # tuned: below it, an open turn waits for more speech to be named
KEPT_NAME_SHARE = 0.5  # by design: of `least_confidence`, down to which an open turn keeps its name
REMATCH_GROWTH = 0.25  # by design, for time: a voice that grows this much is matched within a turn
OTHER_VOICE_HALF_S = 3.0  # by design: another voice with this much speech counts half

# Enrollment
MIN_ENROLL_S = 10.0  # by design: documented to users
MIN_MAIN_SHARE = 0.1  # by design: a clip in which the main voice has less counts as lacking it
MIN_KEPT_MEMBERSHIP = 0.5  # by design: a turn that is likelier someone else's is left out
OTHER_PERSON_LLR = -3.0  # measured: below it, another clip or enrollment is someone else
RIVAL_SHARE = 0.6  # by design: of the main voice's speech, from which a second is about equal
PROFILE_PIECES = 12  # by design, for time: the verifier's pieces of the enrollment audio
ROOM_PIECES = 3  # the same, of its copy in simulated rooms
TELEPHONE_PIECES = 6  # and of its copy on the telephone

# Calibration
TARGET_PRIOR = 0.05  # by design: the share of true trials at which errors are weighed
LOOKALIKE_SHARE = 0.05  # by design: of the people without a studio, each one's hard strangers
CHANNEL_DIRECTIONS = 3  # tuned: of a verifier's embeddings, which are removed
DECISION_RIDGE = 1e-4  # tuned: over the number of people, the penalty on the decision's weights


class TrialShares(NamedTuple):
    """How much of the decision's trials each kind makes up. All tuned."""

    same_microphone: float = 0.05  # the speaker, recorded as they were enrolled
    elsewhere: float = 0.05  # the speaker, in another session
    beside_speaker: float = 0.15  # a stranger in the speaker's studio, with the speaker there too
    studio: float = 0.35  # a stranger of the speaker's sex, in their studio
    lookalike: float = 0.1  # a stranger elsewhere who is a look-alike, or beside the speaker
    easy: float = 0.3


TRIAL_SHARES = TrialShares()
# Without a verifier, nearly all wrong names go to strangers in the speaker's studio.
BUILTIN_TRIAL_SHARES = TrialShares(beside_speaker=0.2, studio=0.5, easy=0.1)
