"""Measure what a shared microphone makes hard, on the people of some studios.

usage: python -m tools.bench.studios STUDIOS [--verifier ONNX] [--hours N]

STUDIOS holds <studio>/<f or m>-<speaker>/{a,b}. `--hours` is how many recordings of an hour to try.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
from collections import defaultdict
from itertools import pairwise
from pathlib import Path

import numpy as np

from streamspk.audio.media import read_audio
from streamspk.diarization.offline import diarize
from streamspk.diarization.pipeline import Pipeline
from streamspk.model.profile import derive_profile
from streamspk.scoring.roster import Enrolled
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.speakers.cleaning import clean_clips
from streamspk.units import RATE
from tools.bench.accuracy import recogniser_with

RARE_TURNS = 12  # of 6 s each: 2% of an hour


def people_of(studio: Path):
    """Each person's sex, and their two halves of speech."""
    return [
        (person.name[0], *(read_audio(path) for path in sorted(person.iterdir())))
        for person in sorted(studio.iterdir())
    ]


def alone(recogniser, people):
    """Enrolls each person alone, and hears 20 s of everyone alone, as `identify` and as `index`.

    Returns, for each way, (enrolled, heard) whether any of it got the name.
    """
    clips = [heard[: 20 * RATE] for *_, heard in people]
    whole = Voiceprint.stack(recogniser.layout, map(recogniser.voiceprint, clips))
    indexed = [diarize(Pipeline(recogniser), [clip]) for clip in clips]
    named = defaultdict(list)
    for _, enrollment, _ in people:
        profile = derive_profile(recogniser, [enrollment[: 60 * RATE]])
        pipeline = Pipeline(recogniser, [Enrolled(1, "host", profile)])
        least = pipeline.least_confidence
        named["identify"].append(pipeline.roster.match(whole).posteriors[:, 0] >= least)
        row = []
        for found in indexed:
            matches = pipeline.roster.match_voices(found.voiceprints)
            namings = (matches[t.voice].naming(least, t.membership) for t in found.turns)
            row.append(any(naming.speaker for naming in namings))
        named["index"].append(row)
    return {way: np.array(rows) for way, rows in named.items()}


def same_sex_pairs(people):
    return [(a, b) for a, b in pairwise(people) if a[0] == b[0]]


def kept_whole(recogniser, person) -> float:
    """The share of one person's speech that enrollment keeps."""
    cleaned = clean_clips(recogniser, [person[1][: 60 * RATE]])
    return cleaned.kept_s / (cleaned.kept_s + cleaned.other_voices_s)


def guest_kept(recogniser, main, guest) -> float:
    """The share of a guest's two turns that enrollment keeps of an interview."""
    answers = np.array_split(np.concatenate(main[1:])[: 60 * RATE], 3)
    questions = np.array_split(guest[1][: 14 * RATE], 2)
    interview = np.concatenate((answers[0], questions[0], answers[1], questions[1], answers[2]))
    kept = b"".join(clip.tobytes() for clip in clean_clips(recogniser, [interview]).clips)
    probes = [q[at : at + 400] for q in questions for at in range(0, len(q) - 400, RATE // 2)]
    return float(np.mean([probe.tobytes() in kept for probe in probes]))


def rare_voice(recogniser, main, guest) -> tuple[int, bool]:
    """The voices in an hour of one person, repeated, and whether a rare guest has their own."""
    talk = np.concatenate(main[1:])
    asides = np.resize(np.concatenate(guest[1:]), (RARE_TURNS, 6 * RATE))
    period = 3600 * RATE // RARE_TURNS

    def chunks():
        for number, aside in enumerate(asides):
            yield np.resize(np.roll(talk, -number * period), period - len(aside))
            yield aside

    found = diarize(Pipeline(recogniser), chunks())
    speech = np.zeros((2, max(found.voiceprints) + 1))
    for turn in found.turns:
        is_aside = (turn.start + turn.end) // 2 % period > period - asides.shape[1]
        speech[int(is_aside), turn.voice] += turn.end - turn.start
    return len(found.voiceprints), bool(speech[0].argmax() != speech[1].argmax())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("studios", type=Path)
    parser.add_argument("--verifier", type=Path)
    parser.add_argument("--hours", type=int, default=10)
    given = parser.parse_args()
    recogniser = recogniser_with(given.verifier)
    pairs = []
    for studio in sorted(given.studios.iterdir()):
        people = people_of(studio)
        pairs += same_sex_pairs(people)
        is_self = np.eye(len(people), dtype=bool)
        print(f"{studio.name}, {len(people)} people, {(~is_self).sum()} pairs")
        for way, named in alone(recogniser, people).items():
            strangers = 100 * named[~is_self].mean()
            true = 100 * named[is_self].mean()
            print(f"  {way}: {strangers:.2f}% of strangers named, {true:.0f}% of the enrolled")
        whole = [kept_whole(recogniser, person) for person in people]
        guests = [guest_kept(recogniser, *pair) for pair in same_sex_pairs(people)]
        print(f"  enrollment keeps {100 * np.mean(whole):.0f}% of one person's speech,")
        print(f"  and {100 * np.mean(guests):.0f}% of an interviewer's", flush=True)
    chosen = np.linspace(0, len(pairs) - 1, given.hours, dtype=int)
    hours = [rare_voice(recogniser, *pairs[number]) for number in chosen]
    print(f"Voices in an hour with a rare guest: {[voices for voices, _ in hours]}")
    print(f"The guest has a voice of their own: {sum(own for _, own in hours)} of {len(hours)}")


if __name__ == "__main__":
    main()
