"""Measure naming and diarization on labelled recordings, indexed and live, and print Markdown.

usage: python -m tools.bench.accuracy DATA FOLDER... [--verifier ONNX] [--plot PNG] [--crowd N]

DATA is the development audio. Each FOLDER comes from tools/data/make_programmes.py or
make_interviews.py. Figures are those of tools/bench/score.py, over all folders together.
"""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import argparse
from collections import defaultdict
from itertools import islice, pairwise
from multiprocessing import Pool
from pathlib import Path

import numpy as np

from streamspk.audio.media import read_audio
from streamspk.calibration.calibrate import calibrate_verifier
from streamspk.diarization.decisions import FinalTurn, OpenTurn, TurnStart
from streamspk.diarization.offline import diarize
from streamspk.diarization.online import Engine
from streamspk.diarization.pipeline import Pipeline
from streamspk.evaluation.timelines import Span, Tally, tally
from streamspk.labels.rttm import read_rttm
from streamspk.model.background import load_model
from streamspk.model.profile import derive_profile
from streamspk.model.recogniser import Recogniser
from streamspk.names import label
from streamspk.scoring.roster import Enrolled
from streamspk.spans import without_self_overlap
from streamspk.speakers.cleaning import clean_clips
from streamspk.tuning import MIN_ENROLL_S
from streamspk.units import RATE

CONDITIONS = ("interviews", "studio", "room", "phone", "phone-in", "music-bed")
BINS = np.array([0.05, 0.2, 0.4, 0.6, 0.75, 0.85, 0.95, 1.001])


def recogniser_with(onnx: Path | None, model_file: Path | None = None) -> Recogniser:
    model = load_model(model_file)
    if onnx is None:
        return Recogniser(model)
    from streamspk.nets.verifier.prepare import prepare

    verifier = prepare(onnx.read_bytes()).verifier
    return Recogniser(model, verifier, calibrate_verifier(model, verifier, []))


def enrolled(recogniser, folders, first_id=0):
    for number, folder in enumerate(folders, first_id):
        cleaned = clean_clips(
            recogniser, [read_audio(path)[: 60 * RATE] for path in sorted(folder.iterdir())[:1]]
        )
        if cleaned.kept_s >= MIN_ENROLL_S:
            name = folder.name if folder.name.startswith("host-") else f"host-absent-{folder.name}"
            yield Enrolled(number, name, derive_profile(recogniser, cleaned.clips))


def reference_of(audio: Path) -> list[Span]:
    return sorted(
        Span(turn.start, turn.end, turn.speaker) for turn in read_rttm(audio.with_suffix(".rttm"))
    )


def index(pipeline, samples):
    """A recording's diarization, and each of its turns' naming."""
    found = diarize(pipeline, [samples])
    return found, namings_of(pipeline, found)


def namings_of(pipeline, diarization):
    matches = pipeline.roster.match_voices(diarization.voiceprints)
    return [
        matches[turn.voice].naming(pipeline.least_confidence, turn.membership)
        for turn in diarization.turns
    ]


def scored(reference, turns, namings=None) -> Tally:
    namings = namings or [turn.naming for turn in turns]
    found = [
        Span(t.start, t.end, label(naming.speaker, t.voice))
        for t, naming in zip(turns, namings, strict=True)
    ]
    found = without_self_overlap(found, lambda span: span.label)
    return tally(reference, found, lambda name: name.startswith("host-"))


def speaker_during(reference, start, end):
    best = max(reference, key=lambda span: min(span.end, end) - max(span.start, start))
    return best.label if min(best.end, end) > max(best.start, start) else None


def note_live(reference, decisions, notes) -> None:
    turns = {turn.turn: turn for turn in decisions if isinstance(turn, FinalTurn)}
    truth = {
        number: speaker_during(reference, turn.start, turn.end) for number, turn in turns.items()
    }
    changes = [change for change in decisions if isinstance(change, TurnStart)]
    named = [event for event in decisions if isinstance(event, OpenTurn) and event.naming.speaker]
    notes["turn"] += [turn.at - turn.end for turn in turns.values()]
    notes["wrong identity"] += [event.naming.speaker != truth[event.turn] for event in named]
    for before, span in pairwise(reference):
        near = (
            c.at
            for c in changes
            if min(before.end, span.start) - RATE / 2
            <= c.start
            <= max(before.end, span.start) + RATE / 2
        )
        notes["change"].append(next(near, np.inf) - span.start)
        if span.label.startswith("host-"):
            right = (
                e.at
                for e in named
                if e.naming.speaker == span.label and span.start < e.at < span.end + 2 * RATE
            )
            notes["identity"].append(next(right, np.inf) - span.start)


def measure(recogniser, folder: Path, crowd):
    """Tallies by (way, condition), and lists of what single events showed."""
    hosts = list(enrolled(recogniser, sorted((folder / "enroll").iterdir())))
    pipeline = Pipeline(recogniser, hosts)
    crowded = Pipeline(recogniser, hosts + crowd)
    tallies = defaultdict(list)
    notes = defaultdict(list)
    for path in sorted(folder.glob("*/*.flac")):
        condition = path.parent.name
        samples = read_audio(path)
        reference = reference_of(path)
        engine = Engine(pipeline)
        indexed, own_namings = index(pipeline, samples)
        decisions = engine.push(samples) + engine.finish()
        turns = [d for d in decisions if isinstance(d, FinalTurn)]
        tallies["index", condition].append(scored(reference, indexed.turns, own_namings))
        tallies["live", condition].append(scored(reference, turns))
        note_live(reference, decisions, notes)
        present = {span.label for span in reference}
        absent = Pipeline(recogniser, [host for host in hosts if host.name not in present])
        for way, others in (("index, more enrolled", crowded), ("absent", absent)):
            namings = namings_of(others, indexed)
            tallies[way, condition].append(scored(reference, indexed.turns, namings))
        for turn, naming in zip(indexed.turns, own_namings, strict=True):
            best = naming.candidates[0]
            is_right = best.speaker == speaker_during(reference, turn.start, turn.end)
            notes["confidence"].append((best.confidence, is_right))
        if len(present) == 2:
            notes["voices of two"].append(len(indexed.voiceprints))
    return tallies, notes


def joined(lists):
    """Dictionaries of lists, as one."""
    whole = defaultdict(list)
    for part in lists:
        for key, values in part.items():
            whole[key] += values
    return whole


def print_table(tallies) -> None:
    conditions = [condition for condition in CONDITIONS if ("index", condition) in tallies]
    print("| | " + " | ".join(conditions) + " |\n|---" + "|---" * len(conditions) + "|")
    for way in ("index", "live", "index, more enrolled"):
        found = [Tally.sum(tallies[way, condition]).figures() for condition in conditions]
        rows = (("naming_error", "wrong_name"), ("named",), ("der", "change_f1"))
        for figures in rows[:2] if "more" in way else rows:
            cells = (" / ".join(f"{own[figure]:.1f}" for figure in figures) for own in found)
            names = " / ".join(f"`{figure}`" for figure in figures)
            print(f"| {way}: {names} | {' | '.join(cells)} |")
    absent = [Tally.sum(tallies["absent", condition]) for condition in conditions]
    cells = (f"{100 * part.named / part.speech:.1f}" for part in absent)
    print(f"| speech named when nobody present is enrolled | {' | '.join(cells)} |\n")


def print_events(notes) -> None:
    print(f"Median `speaker_change` after the change: {np.median(notes['change']) / RATE:.2f} s")
    print(f"Median first right `identity`: {np.median(notes['identity']) / RATE:.2f} s")
    print(f"Latest `turn` after its end: {max(notes['turn']) / RATE:.2f} s")
    print(f"Named `identity` events that are wrong: {100 * np.mean(notes['wrong identity']):.1f}%")
    if counts := notes["voices of two"]:
        print(f"Two people come out as two voices: {counts.count(2)} of {len(counts)}")


def reliability(pairs, plot: Path | None) -> None:
    confidence, right = np.array(pairs).T
    rows = [
        (confidence[inside].mean(), right[inside].mean(), inside.sum())
        for low, high in pairwise(BINS)
        if (inside := (low <= confidence) & (confidence < high)).any()
    ]
    print(
        "Confidence, share right (turns): "
        + "; ".join(f"{c:.2f}, {r:.2f} ({n})" for c, r, n in rows)
    )
    if plot:
        from matplotlib.figure import Figure

        figure = Figure((4.2, 4), layout="constrained")
        axes = figure.subplots(
            subplot_kw={"xlabel": "confidence in the best name", "ylabel": "share of turns right"}
        )
        axes.plot([0, 1], [0, 1], ":", color="grey")
        axes.plot(*np.array(rows).T[:2], "o-")
        for mean, share, count in rows:
            axes.annotate(
                str(count),
                (mean, share),
                (-4, 7),
                textcoords="offset points",
                ha="right",
                fontsize=8,
            )
        figure.savefig(plot, dpi=100)


def print_other_audio(pipeline, data: Path) -> None:
    tallies = []
    counts = []
    for path in sorted((data / "conversations").glob("*.opus")):
        found, namings = index(pipeline, read_audio(path))
        reference = reference_of(path)
        tallies.append(scored(reference, found.turns, namings))
        if len({span.label for span in reference}) == 2:
            counts.append(len(found.voiceprints))
    real = Tally.sum(tallies)
    named = 100 * real.named / real.speech
    print(f"Real conversations: `der` {real.figures()['der']}, {named:.1f}% of speech named")
    print(f"Of those, two people come out as two voices: {counts.count(2)} of {len(counts)}")
    sounds = [
        read_audio(path)
        for kind in ("music", "noise")
        for path in sorted((data / "dev" / kind).glob("*.opus"))
    ]
    indexed = [index(pipeline, samples) for samples in sounds]
    speech = sum(turn.end - turn.start for found, _ in indexed for turn in found.turns)
    share = 100 * speech / sum(map(len, sounds))
    named_turns = sum(bool(naming.speaker) for _, namings in indexed for naming in namings)
    print(f"Music and noise: {share:.2f}% speech, {named_turns} turns named")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--verifier", type=Path)
    parser.add_argument("--plot", type=Path)
    parser.add_argument("--crowd", type=int, default=300, help="how many more are enrolled")
    given = parser.parse_args()
    recogniser = recogniser_with(given.verifier)
    strangers = sorted((given.data / "train" / "speakers").iterdir(), reverse=True)
    crowd = list(islice(enrolled(recogniser, strangers, 1000), given.crowd))
    with Pool() as pool:
        jobs = [(recogniser, folder, crowd) for folder in given.folders]
        results = pool.starmap(measure, jobs, 1)
    print_table(joined(tallies for tallies, _ in results))
    kinds = [(folder / "interviews").exists() for folder in given.folders]
    for is_interview in sorted(set(kinds)):
        print("Interviews:" if is_interview else "Programmes:")
        pairs = zip(results, kinds, strict=True)
        notes = joined(own for (_, own), kind in pairs if kind == is_interview)
        print_events(notes)
        reliability(notes["confidence"], None)
    print("All:")
    reliability(joined(notes for _, notes in results)["confidence"], given.plot)
    hosts = enrolled(recogniser, sorted((given.folders[0] / "enroll").iterdir()))
    print_other_audio(Pipeline(recogniser, list(hosts)), given.data)


if __name__ == "__main__":
    main()
