import json
import shlex

import av
import numpy as np
import pytest
import soundfile

from streamspk import bundled
from streamspk.audio.media import read_audio
from streamspk.features.simulated_channels import ArrayBackend, by_telephone
from streamspk.model.profile import derive_profile
from streamspk.scoring.roster import Enrolled
from streamspk.scoring.voiceprint import Voiceprint
from streamspk.speakers.cleaning import clean_clips
from streamspk.units import RATE


def start_of(path, seconds):
    return soundfile.read(path, seconds * RATE, dtype="float32")[0]


def test_silence_and_a_second_voice_are_dropped_and_counted(recogniser, pipeline, voices):
    ada = voices["Ada"]
    silence = np.zeros(5 * RATE, np.float32)
    clip = np.concatenate(
        (ada[: 12 * RATE], voices["guest"][: 6 * RATE], silence, ada[12 * RATE : 24 * RATE])
    )
    cleaned = clean_clips(recogniser, [clip, voices["Ben"][: 8 * RATE]])
    assert (cleaned.kept_s, cleaned.other_voices_s, cleaned.non_speech_s) == pytest.approx(
        (24, 14, 5), abs=1.5
    )
    assert len(cleaned.clips) == 1
    assert (
        pipeline.roster.match_voice(recogniser.voiceprint(cleaned.clips[0])).naming(0.8).speaker
        == "Ada"
    )


def test_a_clip_from_the_telephone_is_still_the_same_person(recogniser, voices):
    line = by_telephone(ArrayBackend(), voices["Ada"][None, 20 * RATE : 32 * RATE], 300, 3400, 128)[
        0
    ]
    assert clean_clips(recogniser, [voices["Ada"][: 20 * RATE], line]).other_voices_s == 0


def test_nothing_is_kept_of_no_speech(recogniser):
    cleaned = clean_clips(recogniser, [np.zeros(3 * RATE, np.float32), np.zeros(0, np.float32)])
    assert (cleaned.clips, cleaned.kept_s, cleaned.non_speech_s) == ([], 0, 3)


@pytest.mark.parametrize(("which", "least_named"), [("recogniser", 3), ("verified", 8)])
def test_real_readers_are_named_from_another_chapter_and_strangers_are_not(
    request, data, which, least_named
):
    recogniser = request.getfixturevalue(which)
    readers = [sorted(folder.iterdir()) for folder in sorted((data / "dev" / "speakers").iterdir())]
    readers = [chapters for chapters in readers if len(chapters) > 1][:16]
    profiles = (
        derive_profile(recogniser, [start_of(chapters[0], 40)]) for chapters in readers[:10]
    )
    roster = recogniser.roster(
        [Enrolled(number, str(number), profile) for number, profile in enumerate(profiles)],
    )
    found = [
        roster.match_voice(recogniser.voiceprint(start_of(chapters[1], 30))).naming(0.8).speaker_id
        for chapters in readers
    ]
    assert all(speaker in (None, number) for number, speaker in enumerate(found))
    assert sum(speaker is not None for speaker in found) >= least_named


def test_a_starved_codec_does_not_make_strangers_sound_like_the_enrolled(
    data, recogniser, tmp_path
):
    def starved(folder):
        frame = av.AudioFrame.from_ndarray(
            start_of(min(folder.iterdir()), 20)[None], "fltp", "mono"
        )
        frame.sample_rate = RATE
        with av.open(tmp_path / "starved.mp3", "w") as file:
            stream = file.add_stream("libmp3lame", RATE, layout="mono", bit_rate=24_000)
            file.mux(stream.encode(frame) + stream.encode(None))
        return read_audio(tmp_path / "starved.mp3")

    readers = [starved(folder) for folder in sorted((data / "dev" / "speakers").iterdir())[:14]]
    voiceprints = Voiceprint.stack(recogniser.layout, map(recogniser.voiceprint, readers))
    for number, speech in enumerate(readers[:5]):
        alone = recogniser.roster([Enrolled(1, "only", derive_profile(recogniser, [speech]))])
        assert np.delete(alone.match(voiceprints).posteriors[:, 0], number).max() < 0.8


def test_two_equal_voices_are_reported_and_one_is_chosen_by_its_time(cli, voices, tmp_path):
    both = np.concatenate((voices["Ada"][: 22 * RATE], voices["Ben"][: 18 * RATE]))
    soundfile.write(tmp_path / "both.wav", both, RATE)
    enroll = "enroll", tmp_path / "both.wav", "--name", "Pat", "--state", tmp_path / "state"

    def who_is_pat():
        clips = {"Ada": bundled.ADA, "Ben": bundled.BEN}
        results = (cli("identify", clip, "--json", *enroll[-2:]) for clip in clips.values())
        names = (json.loads(result.stdout)["speaker"] for result in results)
        return [who for who, name in zip(clips, names, strict=True) if name == "Pat"]

    warning = cli(*enroll).stderr
    assert "two voices speak about equally" in warning
    assert who_is_pat() == ["Ada"]
    advice = shlex.split(warning.partition("that file with")[2])
    assert "equally" not in cli(*enroll[:2], *advice, *enroll[-2:]).stderr
    assert who_is_pat() == ["Ben"]
    assert "nobody speaks at" in cli(*enroll, "--at", "9:00", "--replace", status=1).stderr
    assert who_is_pat() == ["Ben"]
