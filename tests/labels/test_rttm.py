"""Reading RTTM as other tools and people write it."""

import pytest

from streamspk.errors import StreamspkError
from streamspk.labels.document import Document, LabelledTurn
from streamspk.labels.formats import rttm
from streamspk.labels.rttm import Segment, read_rttm, token

CLEAN = (
    "SPEAKER show 1 0.50 2.25 <NA> <NA> Zoë <NA> <NA>\n"
    "SPEAKER show 1 3.00 1.00 <NA> <NA> 007 <NA> <NA>\n"
)
SEGMENTS = [Segment("show", 1, 8_000, 44_000, "Zoë"), Segment("show", 1, 48_000, 64_000, "007")]


def read(tmp_path, content):
    (tmp_path / "a.rttm").write_bytes(content.encode() if isinstance(content, str) else content)
    return read_rttm(tmp_path / "a.rttm")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace(" ", "\t").replace("\n", "\t\r"),
        CLEAN.replace(" ", " \xa0 ").rstrip(),
        CLEAN.replace("ë", "e\u0308"),
        CLEAN.replace(" <NA> <NA>\n", " <NA>\n"),
        CLEAN.replace(" <NA> <NA>\n", "\n"),
        CLEAN.replace(" <NA> <NA>\n", " 0.93 <NA>\n"),
        CLEAN.replace(" <NA> <NA>\n", " 1 <NA>\n"),
        CLEAN.replace("\n", "\t;; checked\n"),
        CLEAN.replace("SPEAKER", "speaker").replace("<NA>", "<na>"),
        "".join(reversed(CLEAN.splitlines(keepends=True))),
        f";; made by hand\n\nSPKR-INFO show 1 <NA> <NA> <NA> unknown Zoë <NA> <NA>\n{CLEAN}\n\n",
        CLEAN + "SPEAKER show 1 9 0 <NA> <NA> Zoë <NA> <NA>\n",
    ],
)
def test_a_file_as_people_save_it_reads_like_a_clean_one(tmp_path, text):
    assert read(tmp_path, text) == SEGMENTS


@pytest.mark.parametrize("speaker", ["Ann Lee", "Speaker 2", "NA", "Mary Ann de Wit"])
def test_names_may_hold_spaces(tmp_path, speaker):
    found = read(tmp_path, f"SPEAKER late show 2 1 0.5 1 <NA> <NA> {speaker} <NA> <NA>")
    assert found == [Segment("late show 2", 1, 8_000, 24_000, speaker)]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.replace("3.00", "3,00"), "line 2: '3,00' is not a time"),
        (CLEAN.replace("2.25", "-2.25"), "line 1: '-2.25' is not a time"),
        (CLEAN.replace("2.25", "1e999"), "line 1: '1e999' is not a time"),
        (CLEAN.replace("007", "<NA>"), "line 2: expected"),
        (CLEAN.replace("\n", " checked\n"), "line 1: expected"),
        (CLEAN[:-30], "line 2: expected"),
        ("0.5\t2.75\tZoë\n", "line 1: expected"),
        (CLEAN.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(tmp_path, content, cause):
    with pytest.raises(StreamspkError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize("name", ["Ann <NA>", "<na> Ann", "a<NA>b", "<NA>_", ";;x", "0.5", "1"])
def test_what_we_write_we_read_back(tmp_path, name):
    text = rttm(Document(name, [LabelledTurn(0, 16_000, name)]))
    assert read(tmp_path, text) == [Segment(token(name), 1, 0, 16_000, token(name))]
