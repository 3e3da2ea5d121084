"""Catalogues: reading them, matching their rows with files, and what they do to names."""

import shutil
import unicodedata

import numpy as np
import pytest

import streamspk
from streamspk import bundled
from streamspk.archive.indexing.catalogue import Catalogue, Entry
from streamspk.errors import StreamspkError
from streamspk.labels.catalogue import read_catalogue
from streamspk.scoring.evidence import DecisionCalibration, Input
from streamspk.scoring.roster import Enrolled, Listing, Roster
from streamspk.speaker_count import ANY_COUNT
from streamspk.store.index import catalogue
from streamspk.store.index.rows import File
from streamspk.units import RATE

ROWS = [("a b.wav", ("Zoë", "Ben"), (2, 4)), ("#2.wav", (), ANY_COUNT)]


def saved(folder, text):
    (folder / "list.csv").write_text(text, newline="")
    return folder / "list.csv"


@pytest.mark.parametrize(
    "text",
    [
        "file,people,count\na b.wav,Zoë; Ben,2-4\n#2.wav,,\n",
        "\ufeffsep=;\r\nOur archive;;\r\n;;\r\nFile name;People;Count\r\n"
        'a b.wav;"Zoë;Ben";2 to 4\r\n;;\r\n#2.wav;-;?\r\n',
        'Notes\tSpeakers\tRecording\tNames\n"one\ntwo"\t2 to 4\ta b.wav\t"Zoë\nBen"\n\t\t#2.wav',
        "Recording,path,speakers,No. of speakers\r"
        'One, a b.wav ,"Zoë, Ben",2-4\rTwo,#2.wav,unknown\r',
        "file,host,guest 1,guest 2,count\na b.wav,Zoë,Ben,,2-4,\nfile,host,guest 1,guest 2,count\n"
        "#2.wav\n",
    ],
    ids=["plain", "German Excel", "tabs", "commas in a cell", "a column for each"],
)
def test_a_catalogue_as_spreadsheets_save_it(tmp_path, text):
    assert [row[1:] for row in read_catalogue(saved(tmp_path, text))] == ROWS


def test_a_comma_or_digits_can_be_a_name(tmp_path):
    text = 'file,speakers\na,"Lovelace, Ada"\nb,"Babbage, C;"\nc,007\n'
    rows = read_catalogue(saved(tmp_path, text), ["lovelace, ada"])
    assert [row.people for row in rows] == [("Lovelace, Ada",), ("Babbage, C",), ("007",)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.wav,Ada\n", "no header"),
        ("file,speakers\n\na.wav,04-Feb\n", "line 3: '04-Feb' .* '2 to 4'"),
        ("file,people\na.wav,Ada,Ben\n", "line 2 has more cells"),
        ('file,people\na.wav,"Ada\nb.wav,Ben\n', "line 2 .* quote"),
        ("file,count\na.wav,2\na,3\n", "line 3 .* another count"),
    ],
)
def test_an_ambiguous_catalogue_is_refused_with_its_line(tmp_path, text, cause):
    with pytest.raises(StreamspkError, match=cause):
        Catalogue(saved(tmp_path, text), []).entries([File("/a.wav", "a.wav", 0, 0)])


def test_rows_find_their_files_and_the_rest_is_reported(tmp_path):
    cafe = unicodedata.normalize("NFD", "café.wav")
    names = ["2023/x.wav", "2024/x.wav", "2024/y.wav", "ep.1.wav", "ep.1.mp3", cafe, "other.wav"]
    rows = [
        r"2023\X.WAV,Ada",
        r"D:\radio\2024\y.wav,Ada",
        "ep.1,Abigale",
        "ep.1.mp3,Cora",
        "Café.wav,ada",
        "x.wav,Ada",
        "1999/y.wav,Ada",
    ]
    notes = []
    listed = Catalogue(
        saved(tmp_path, "\n".join(["file,people", *rows])), ["Ada", "Abigail"], notes.append
    )
    assert listed.entries(File(f"/mnt/{name}", name, 0, 0) for name in names) == {
        "/mnt/2023/x.wav": Entry(("Ada",)),
        "/mnt/2024/y.wav": Entry(("Ada",)),
        "/mnt/ep.1.wav": Entry(("Abigale",)),
        "/mnt/ep.1.mp3": Entry(("Abigale", "Cora")),
        f"/mnt/{cafe}": Entry(("ada",)),
    }
    assert [note.partition("list.csv: ")[2] for note in notes] == [
        "line 7: 'x.wav' could be /mnt/2023/x.wav or /mnt/2024/x.wav: give its folder",
        "line 8: '1999/y.wav' matches none of the files",
        "nobody is enrolled as 'Abigale'; did you mean 'Abigail'?",
        "nobody is enrolled as 'Cora' yet",
    ]


def test_a_list_makes_up_for_other_equipment_but_not_for_evidence():
    never = -30
    # For each voice and speaker, the log odds on that speaker's microphone and on another.
    odds = [
        [(never, 2.5), (never, never)],
        [(2.5, never), (never, never)],
        [(never, 1.0), (never, never)],
        [(never, 4.0), (never, 9.0)],
    ]
    inputs = np.zeros((4, 2, len(Input)), np.float32)
    inputs[..., [Input.EMBEDDING, Input.VERIFIER]] = odds
    inputs[..., [Input.BIAS, Input.RELIABILITY]] = 1
    weights = {"embedding": (1, 0, 0, 0), "verifier": (0, 1, 0, 0), "bias": (0, 0, 0, never)}
    speakers = [Enrolled(1, "Ada", None), Enrolled(2, "Ben", None)]
    roster = Roster(speakers, lambda *_: inputs, DecisionCalibration(weights))
    assert roster.match(odds).posteriors[0, 0] < 0.8
    ids, posteriors, *_ = roster.match(odds, None, [Listing(1, {1})] * 4)
    assert ids.tolist() == [[1, 2, -1]] * 4
    assert (posteriors[:, 0] > 0.8).tolist() == [True, False, False, False]
    ids, posteriors, *_ = roster.match(odds, None, [Listing(1, set())] * 4)
    assert (ids[:, 0].tolist(), posteriors[:, 0].tolist()) == ([-1] * 4, [0] * 4)


@pytest.fixture
def names(indexed, show):
    """Who is named in the conversation."""

    def found():
        index = indexed.index()
        (row,) = (row for row in index.recordings() if row.name == str(show))
        return {turn.speaker for turn in index.named_turns(row, 0.8)} - {None}

    return found


@pytest.fixture
def listing(cli, indexed, show, tmp_path):
    """Gives the conversation this list, which must read no audio."""

    def give(people):
        path = saved(tmp_path, f"file,people\n{show.stem},{people}\n")
        result = cli("index", show.parent, "--catalogue", path, "--state", indexed.path)
        assert "Indexed 0 files" in result.stderr

    return give


def test_only_the_listed_are_named_now_and_afterwards(cli, indexed, show, names, listing):
    state = ("--state", indexed.path)
    listing("ada; cora_lee")
    assert names() == {"Ada"}
    cli("enroll", bundled.GUEST, "--name", "Cora Lee", *state)
    cli("index", show.parent, *state)
    assert names() == {"Ada", "Cora Lee"}
    cli("speakers", "rename", "Ada", "Ida", *state)
    assert names() == {"Ida", "Cora Lee"}
    listing("Benjamin")
    assert names() == set()
    cli("speakers", "rename", "Ben", "Benjamin", *state)
    assert names() == {"Benjamin"}
    listing("")
    assert names() == {"Ida", "Benjamin", "Cora Lee"}


def test_a_removed_person_leaves_no_trace_whether_listed_or_not(cli, indexed, names, listing):
    listing("Adalberta")
    cli("speakers", "rename", "Ada", "Adalberta", "--state", indexed.path)
    before = indexed.db.execute("SELECT count(*) FROM voiceprints").fetchone()[0]
    cli("speakers", "remove", "Adalberta", "--yes", "--state", indexed.path)
    assert names() == set()
    cli("speakers", "remove", "Ben", "--yes", "--state", indexed.path)
    assert indexed.db.execute("SELECT count(*) FROM voiceprints").fetchone()[0] <= before - 2
    stored = b"".join(path.read_bytes() for path in indexed.path.iterdir())
    assert b"dalberta" not in stored
    assert catalogue._digest("Adalberta") not in stored


def test_someone_who_was_never_enrolled_is_taken_off_the_lists(cli, indexed, show, listing):
    listing("Ada; Cora Lee")
    cli("correct", show, "23", "Cora Lee", "--state", indexed.path)
    cli("speakers", "remove", "cora_lee", "--yes", "--state", indexed.path)
    assert indexed.db.execute("SELECT name_digest FROM listed").fetchall() == [(None,)]


def test_a_voice_without_a_voiceprint_loses_an_unlisted_name_too(indexed, names, listing):
    indexed.db.execute("DELETE FROM voiceprints")
    listing("Ben")
    assert names() == {"Ben"}


def test_a_files_list_and_count_last_until_others_are_given(cli, enrolled, talk, save, tmp_path):
    audio = save(tmp_path / "audio/a.wav", talk[: 15 * RATE]).parent
    path = saved(tmp_path, "file,people,count\na,Nobody,1\n")

    def labels(**known):
        with streamspk.open(enrolled.path) as api:
            return {turn.label for turn in api.index(audio, jobs=1, **known)}

    assert labels(catalogue=path, speakers=5) == {"unknown-1"}
    shutil.move(audio / "a.wav", audio / "b.wav")
    assert "1 moved" in cli("index", audio, "--state", enrolled.path).stderr
    save(audio / "b.wav", talk[: 14 * RATE])
    assert labels() == {"unknown-1"}
    assert labels(speakers="any") == {"unknown-1", "unknown-2"}


def test_a_files_channels_share_its_list_and_need_not_each_reach_its_count(
    cli, enrolled, voices, save, tmp_path
):
    sides = np.stack([voices[name][: 8 * RATE] for name in ("Ada", "Ben")], axis=1)
    call = save(tmp_path / "call.wav", sides)
    path = saved(tmp_path, "file,people,count\ncall,Ada,2\n")
    cli("index", call, "--channels", "mix", "--catalogue", path, "--state", enrolled.path)
    cli("index", call, "--channels", "apart", "--state", enrolled.path)
    index = enrolled.index()
    heard = [index.named_turns(row, 0.8) for row in index.recordings()]
    assert [{(turn.voice, turn.speaker) for turn in turns} for turns in heard] == [
        {(1, "Ada")},
        {(1, None)},
    ]
