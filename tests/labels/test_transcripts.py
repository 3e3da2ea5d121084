"""Speakers on transcripts, from given turns."""

import json
import re
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
import webvtt
from hypothesis import given
from hypothesis import strategies as st

from streamspk import bundled
from streamspk.errors import StreamspkError
from streamspk.labels.document import LabelledTurn
from streamspk.labels.rttm import read_rttm
from streamspk.labels.transcripts.transcript import Transcript, read_transcript, transcript_of
from streamspk.units import to_samples

REAL = Path(__file__).with_name("whisper-tiny")
FIRST_WORDS = [
    ("Ada", "Good evening"),
    ("Ben", "Thank you."),
    ("Ada", "We also"),
    ("guest", "The stairs"),
    ("Ben", "I climbed"),
    ("guest", "Never, we"),
    ("Ada", "That is"),
    ("Ben", "Next week"),
]


def turns(*spans):
    return [LabelledTurn(to_samples(start), to_samples(end), who) for start, end, who in spans]


TWO = turns((0, 4, "Ada"), (4.2, 9, "Zoë"))


def named(text, spans=TWO, format_=None):
    return Transcript(text).with_speakers(spans, format_).text


def said(result, key="segments"):
    return [(segment["speaker"], segment["text"]) for segment in result[key]]


@pytest.mark.parametrize("name", ["words.json", "segments.json"])
@pytest.mark.parametrize("late_s", [-0.2, 0, 0.2])
def test_a_real_transcript_reads_by_speaker_even_if_its_times_are_off(name, late_s):
    late = to_samples(late_s)
    reference = [
        LabelledTurn(max(s.start + late, 0), s.end + late, s.speaker)
        for s in read_rttm(bundled.REFERENCE)
    ]
    text = read_transcript(REAL / name).with_speakers(reference, "txt").text
    paragraphs = [paragraph.split(": ", 1) for paragraph in text.split("\n\n")]
    assert [(who, " ".join(words.split()[:2])) for who, words in paragraphs] == FIRST_WORDS
    whole = json.loads((REAL / name).read_text())["text"]
    assert " ".join(words for _, words in paragraphs).split() == whole.split()


SRT = """\ufeff7
00:00:00,500 --> 00:00:03,000  X1:10 X2:20 Y1:1 Y2:2
{ada}{{\\an8}}<i>Good evening,
and welcome.</i>

9
00:00:02,000 --> 00:00:03,900
{ada}1984

10
0:00:04.5 --> 0:00:08.25
{zoe}<font color="red">Go --> there</font>

Note: a blank line within a cue
11
00:00:05,000 --> 00:00:06,000

12
00:01:00,000 --> 00:01:02,000
[music]


"""
VTT = """WEBVTT - a title
Kind: captions

STYLE
::cue(.loud) {{ color: red }}

NOTE 12:30 is when
this was checked

intro
00:00.500 --> 00:03.000 align:start position:10%
{ada}<c.loud>Fish &amp; chips</c>
on two lines

00:00:02.000 --> 00:00:06.900
{zoe}Overlapping

00:05.000 --> 00:06.000
<v.loud Roger>An editor knows who this is</v>

00:06.000 --> 00:07.000
<v Roger>Roger: And this"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    ("file", "prefix"), [(SRT, "{0}: "), (VTT, "<v {0}>{0}: ")], ids=["srt", "vtt"]
)
def test_subtitles_gain_names_and_nothing_else_changes(file, prefix, line_end):
    before = file.format(ada="", zoe="").replace("\n", line_end)
    after = file.format(ada=prefix.format("Ada"), zoe=prefix.format("Zoë")).replace("\n", line_end)
    assert named(before) == after
    assert named(after) == after


def test_an_earlier_runs_labels_are_replaced_and_other_words_are_not():
    cue = "1\n00:00:01,000 --> 00:00:02,000\n{}Hello\n"
    for old in ("unknown-12: ", "[SPEAKER_00]: ", "Zoë: ", "Cora: "):
        result = Transcript(cue.format(old)).with_speakers(TWO, known=["Cora"])
        assert result.text == cue.format("Ada: ")
    assert named(cue.format("Warning: ")) == cue.format("Ada: Warning: ")


def test_a_cue_with_word_times_changes_its_voice_at_the_change():
    cue = "WEBVTT\n\n00:03.000 --> 00:05.000\n{}Who?{}<00:04.300><c> Me.</c>\n"
    after = named(cue.format("", ""))
    assert after == cue.format("<v Ada>Ada: ", "</v> <v Zoë>Zoë: ")
    assert named(after) == after


def test_a_name_stays_text_in_every_format():
    name = "<b>R&D</b> --> {\\an8}"
    spans = turns((0, 9, name))
    source = json.dumps([{"start": 1, "end": 2, "text": "a < b"}])
    (cue,) = webvtt.from_string(named(source, spans, "vtt"))
    assert cue.voice == name
    assert not re.search(r"[<>{\\]", named(source, spans, "srt").splitlines()[2].split(": ")[0])
    assert json.loads(named(source, spans))[0]["speaker"] == name


def words(key, *timed):
    return [{key: text, "start": start, "end": end} for text, start, end in timed]


def test_whispers_segment_is_split_at_the_change_and_keeps_its_fields():
    timed = words("word", (" Who", 3, 3.4), (" is", 3.4, 3.6), (" it?", 3.6, 4.3), (" Me.", 4.3, 5))
    first = {"id": 0, "start": 2.9, "end": 5.1, "text": " Who is it? Me.", "tokens": [1, 2]}
    second = {"id": 1, "start": 6, "end": 7, "text": " Yes.", "avg_logprob": -0.123456789012345}
    given = {"text": "all", "segments": [first | {"words": timed}, second], "language": "en"}
    result = json.loads(named(json.dumps(given)))
    by_ada = [word | {"speaker": "Ada"} for word in timed[:3]]
    by_zoe = [timed[3] | {"speaker": "Zoë"}]
    assert result == given | {
        "segments": [
            first | {"end": 4.3, "text": " Who is it?", "words": by_ada, "speaker": "Ada"},
            first
            | {"id": 2, "start": 4.3, "text": " Me.", "tokens": []}
            | {"words": by_zoe, "speaker": "Zoë"},
            second | {"speaker": "Zoë"},
        ]
    }


def test_whisperx_words_without_times_and_its_list_of_all_words():
    timed = words("word", ("When?", 3, 3.9), ("1984", 0, 0), ("or", 5, 5.2), ("so.", 5.2, 5.6))
    timed[1] = {"word": "1984"}
    segment = {"start": 3, "end": 5.6, "text": "When? 1984 or so.", "speaker": "SPEAKER_00"}
    given = {"segments": [segment | {"words": timed}], "word_segments": timed}
    result = json.loads(named(json.dumps(given)))
    assert said(result) == [("Ada", "When?"), ("Zoë", "1984 or so.")]
    assert [word["speaker"] for word in result["word_segments"]] == ["Ada", "Zoë", "Zoë", "Zoë"]


def test_whisper_cpp_is_split_between_words_and_keeps_its_broken_bytes(tmp_path):
    def timed(text, start, end):
        stamps = {"from": f"00:00:0{start / 1000:.3f}", "to": f"00:00:0{end / 1000:.3f}"}
        stamps = {key: stamp.replace(".", ",") for key, stamp in stamps.items()}
        return {"timestamps": stamps, "offsets": {"from": start, "to": end}, "text": text}

    tokens = [
        timed("[_BEG_]", 0, 0),
        timed(" Light", 3000, 3900),
        timed("house", 3900, 4500),
        timed(" caf", 4500, 4900),
        timed("\udcc3", 4900, 5000),
        timed("\udca9", 5000, 5100),
        timed("[_TT_300]", 6000, 6000),
    ]
    given = {"transcription": [timed(" Lighthouse café", 0, 6000) | {"tokens": tokens}]}
    text = json.dumps(given, ensure_ascii=False, indent="\t")
    (tmp_path / "a.json").write_bytes(text.encode(errors="surrogateescape"))
    after = read_transcript(tmp_path / "a.json").with_speakers(TWO).text
    assert after.startswith('{\n\t"transcription"')
    first, second = json.loads(after)["transcription"]
    assert first.pop("tokens") == [token | {"speaker": "Ada"} for token in tokens[:3]]
    assert second.pop("tokens") == [token | {"speaker": "Zoë"} for token in tokens[3:]]
    assert first == timed(" Lighthouse", 0, 4500) | {"speaker": "Ada"}
    assert second == timed(" café", 4500, 6000) | {"speaker": "Zoë"}


def test_a_script_without_spaces_is_split_too():
    timed = words("word", ("你好", 3, 3.9), ("。", 3.9, 4.4), ("谢谢", 4.4, 5))
    given = {"segments": [{"start": 3, "end": 5, "text": "你好。谢谢", "words": timed}]}
    assert said(json.loads(named(json.dumps(given)))) == [("Ada", "你好。"), ("Zoë", "谢谢")]


def test_faster_whispers_segments_as_objects_and_as_lines():
    @dataclass
    class Segment:
        start: float
        end: float
        text: str
        words: None = None

    segments = (Segment(np.float32(at), np.float64(at + 1), " Hi") for at in (1, 5))
    result = json.loads(transcript_of(segments).with_speakers(TWO).text)
    assert [segment.pop("speaker") for segment in result] == ["Ada", "Zoë"]
    lines = "".join(f"{json.dumps(segment)}\r\n" for segment in result)
    assert named(lines).count('"speaker": "') == named(lines).count("}\r\n") == 2


def test_an_interjection_within_anothers_turn_is_the_interjectors():
    spans = turns((0, 20, "Ada"), (5, 6, "Ben"))
    cues = [(1, 5, "As I was saying,"), (5.1, 5.9, "Oh really?"), (5, 9, "it rained.")]
    source = json.dumps([{"start": a, "end": b, "text": text} for a, b, text in cues])
    assert [cue["speaker"] for cue in json.loads(named(source, spans))] == ["Ada", "Ben", "Ada"]


@given(
    st.lists(
        st.tuples(st.text("ab.é ", max_size=4), st.floats(0, 12), st.floats(0, 2)), max_size=12
    ),
    st.booleans(),
)
def test_splitting_loses_no_text_and_no_word(timed, in_order):
    timed = sorted(timed, key=lambda word: word[1]) if in_order else timed
    listed = words("word", *((f" {text}", start, start + length) for text, start, length in timed))
    text = "".join(word["word"] for word in listed)
    given = [{"start": 0, "end": 14, "text": text, "words": listed}]
    parts = json.loads(named(json.dumps(given)))
    assert "".join(part["text"] for part in parts) == text
    kept = [word for part in parts for word in part["words"]]
    assert [word.pop("speaker") for word in kept] == [
        p["speaker"] for p in parts for _ in p["words"]
    ]
    assert kept == listed
    assert len(list(groupby(part["speaker"] for part in parts))) == len(parts)
    assert all(part["start"] <= part["end"] for part in parts)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1\n00:00:01,000 --> 00:00:02,000\nZoë\n".encode("cp1252"), "save it as UTF-8"),
        ("WEBVTT\n".encode("utf-16"), "save it as UTF-8"),
        (b"Just some words.", "no times"),
        (b"1\n00:00:01,000 --> soon\nHi\n", "line 2"),
        (b'{"text": "Hi"}', "no list called segments"),
        (b'{"segments": [{"start": "a", "end": 1}]}', "segment 1"),
        (b'{"segments": [{"start": NaN, "end": 1}]}', "segment 1"),
        (b'{"segments": [', "not valid JSON"),
        (b"[" * 100_000, "not valid JSON"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_no_transcript_is_refused_with_the_cause(tmp_path, content, cause):
    (tmp_path / "words").write_bytes(content)
    with pytest.raises(StreamspkError, match=f"words: .*{cause}"):
        read_transcript(tmp_path / "words")


@pytest.mark.parametrize("empty", ["", "WEBVTT\n", '{"segments": []}', "[]"])
def test_the_transcript_of_silence_comes_back(empty):
    assert named(empty, []) == empty
