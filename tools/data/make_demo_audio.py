#!/usr/bin/env python3
# /// script
# dependencies = ["huggingface_hub", "piper-tts>=1.3", "soundfile>=0.13", "soxr"]
# ///
"""Synthesise the bundled demo audio and its reference RTTM from three Piper voices.

usage: make_demo_audio.py [OUT]

Piper draws fresh noise on each run. The audio is what CAM++ is recognised by, so after remaking it
run tools/data/verifier_fingerprint.py.
"""

import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice

RATE = 16_000
REPOSITORY = "rhasspy/piper-voices"
VOICES = {
    "Ada": "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx",
    "Ben": "en/en_US/john/medium/en_US-john-medium.onnx",
    "guest": "en/en_GB/cori/high/en_GB-cori-high.onnx",
}
SOLO = {
    "Ada": (
        "The harbour wakes long before the town does. By five o'clock the first boats are back,"
        " and the quay is crowded with boxes of ice. Buyers walk between the rows, judging each"
        " catch by its colour and its shine. Nobody raises a voice, yet within an hour everything"
        " has been sold. My grandfather kept the books for that market for thirty years. He wrote"
        " every figure in green ink, and he never once used a machine. When he retired, they gave"
        " him a brass barometer, which still hangs in our kitchen and always promises rain. I"
        " think of him whenever the wind turns to the west."
    ),
    "Ben": (
        "A good loaf needs only flour, water, salt and patience. Mix the dough in the evening,"
        " cover it with a damp cloth, and leave it somewhere cool. By morning it should have"
        " doubled in size. Fold it gently, shape it, and let it rest while the oven gets as hot as"
        " it will go. A cup of boiling water in the bottom tray gives the crust its shine. After"
        " forty minutes, knock on the base and listen for a hollow sound. The hardest part comes"
        " last, because you must not cut a single slice until the whole thing has cooled. Very few"
        " people manage that."
    ),
    "guest": (
        "The night train leaves at a quarter past nine and reaches the mountains just after dawn."
        " I always ask for a seat by the window, although there is nothing to see for hours."
        " Somewhere beyond the river the carriages are divided, with a great deal of shouting and"
        " banging. Then the line begins to climb, and the air grows sharp with the smell of pine."
        " Breakfast is a boiled egg, a roll and very strong tea. You may watch the shadows shrink"
        " across the valley while you eat it. I have made that journey eleven times, and I should"
        " happily go again tomorrow."
    ),
}
# (speaker, words, pause afterwards in seconds)
CONVERSATION = [
    (
        "Ada",
        "Good evening, and welcome to the programme. Tonight we are talking about lighthouses,"
        " and the people who kept them burning.",
        0.4,
    ),
    (
        "Ben",
        "Thank you. I spent last week on the northern coast, where the oldest tower has just been"
        " opened to visitors for the first time.",
        0.3,
    ),
    (
        "Ada",
        "We also have a guest, who grew up in one. What do you remember best about those years?",
        0.5,
    ),
    (
        "guest",
        "The stairs, mostly. There were two hundred and twelve of them, and my father carried the"
        " oil to the top every single evening.",
        0.2,
    ),
    (
        "Ben",
        "I climbed them on Tuesday, and I had to stop twice. Was it not lonely out there in the"
        " winter?",
        0.4,
    ),
    (
        "guest",
        "Never. We had the birds, the radio, and a supply boat that brought letters and oranges"
        " once a fortnight.",
        0.3,
    ),
    (
        "Ada",
        "That is a lovely picture to end on. Thank you both for coming, and thank you all for"
        " listening.",
        0.3,
    ),
    (
        "Ben",
        "Next week we shall be down a copper mine, so do bring a warm coat. Good night.",
        0.5,
    ),
]


def load(path: str) -> PiperVoice:
    return PiperVoice.load(
        hf_hub_download(REPOSITORY, path), hf_hub_download(REPOSITORY, f"{path}.json")
    )


def pause(seconds: float) -> np.ndarray:
    return np.zeros(round(seconds * RATE), np.float32)


def say(voice: PiperVoice, words: str) -> np.ndarray:
    parts = []
    for sentence in voice.synthesize(words):
        audio = soxr.resample(sentence.audio_float_array, sentence.sample_rate, RATE)
        loud = np.flatnonzero(np.abs(audio) > 0.02)
        parts += [audio[max(loud[0] - RATE // 50, 0) : loud[-1] + RATE // 20], pause(0.25)]
    speech = np.concatenate(parts[:-1])
    return speech * (0.06 / speech.std())


def write(path: Path, audio: np.ndarray) -> None:
    """Over the faint noise floor of a studio, at about 32 kbit/s."""
    path.parent.mkdir(parents=True, exist_ok=True)
    floor = np.random.default_rng(0).normal(0, 3e-4, len(audio))
    soundfile.write(
        path, audio + floor, RATE, format="OGG", subtype="OPUS", compression_level=0.895
    )


def main(out: Path) -> None:
    voices = {name: load(path) for name, path in VOICES.items()}
    for name, words in SOLO.items():
        path = out / "guest.opus" if name == "guest" else out / "enroll" / name / "enroll.opus"
        write(path, np.concatenate([pause(0.3), say(voices[name], words), pause(0.3)]))
    parts = [pause(0.5)]
    lines = []
    for name, words, pause_s in CONVERSATION:
        start_s = sum(map(len, parts)) / RATE
        speech = say(voices[name], words)
        lines.append(
            f"SPEAKER conversation 1 {start_s:.3f} {len(speech) / RATE:.3f}"
            f" <NA> <NA> {name} <NA> <NA>\n"
        )
        parts += [speech, pause(pause_s)]
    write(out / "conversation.opus", np.concatenate(parts))
    (out / "conversation.rttm").write_text("".join(lines))


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parents[2] / "streamspk/data/demo")
