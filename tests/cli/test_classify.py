"""`classify train` and `classify apply`."""

import json

import numpy as np
import pytest
import scipy.signal
import soundfile

from streamspk import bundled
from streamspk.audio.media import read_audio

TONES = {"bright": [1, -0.95], "dull": [1, 2, 1]}


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    """{train,test}/SEX/LABEL/N.wav: two synthetic voices, each through two filters."""
    root = tmp_path_factory.mktemp("clips")
    for sex, path in {"f": bundled.ADA, "m": bundled.BEN}.items():
        for number, piece in enumerate(np.array_split(read_audio(path), 12)):
            label = list(TONES)[number % 2]
            folder = root / ("train" if number < 10 else "test") / sex / label
            folder.mkdir(parents=True, exist_ok=True)
            soundfile.write(
                folder / f"{number}.wav", scipy.signal.lfilter(TONES[label], 4, piece), 16_000
            )
    return root


def applied(cli, model, *paths, status=0):
    return [
        json.loads(line)
        for line in cli(
            "classify", "apply", model, *paths, "--json", status=status
        ).stdout.splitlines()
    ]


@pytest.mark.parametrize("method", [[], ["--kernel", "rbf"], ["--gmm"]])
def test_two_stages_find_the_sex_and_the_label_of_new_clips(cli, clips, tmp_path, method):
    cli(
        "classify",
        "train",
        clips / "train",
        "--two-stage",
        "--gaussians",
        4,
        "--out",
        tmp_path / "c.npz",
        *method,
    )
    rows = applied(cli, tmp_path / "c.npz", clips / "test")
    assert [(row["sex"], row["label"]) for row in rows] == [
        (sex, label) for sex in "fm" for label in TONES
    ]
    assert all(0.5 < row["confidence"] <= 1 for row in rows)


def test_a_table_as_a_spreadsheet_saves_it_gives_the_same_classifier_as_folders(
    cli, clips, tmp_path
):
    files = sorted((clips / "train" / "f").glob("*/*"))
    rows = [
        f"{path.parent.name.upper() if path.stem == '9' else path.parent.name} ;{path}"
        for path in files
    ]
    (tmp_path / "t.csv").write_text(
        "\r\n".join(["My labels;", "Label;File", *rows, ";"]), encoding="utf-8-sig"
    )
    for source, name in ((tmp_path / "t.csv", "a"), (clips / "train" / "f", "b")):
        cli("classify", "train", source, "--gaussians", 4, "--out", tmp_path / name)
    assert applied(cli, tmp_path / "a", clips / "test") == applied(
        cli, tmp_path / "b", clips / "test"
    )


def test_silence_gets_no_label_and_a_bad_file_does_not_stop_the_rest(cli, clips, tmp_path):
    cli("classify", "train", clips / "train", "--gaussians", 4, "--out", tmp_path / "c.npz")
    soundfile.write(tmp_path / "quiet.wav", np.zeros(16_000), 16_000)
    rows = applied(
        cli,
        tmp_path / "c.npz",
        tmp_path / "gone.wav",
        tmp_path / "quiet.wav",
        clips / "test/m",
        status=1,
    )
    assert [row["label"] for row in rows] == [None, "m", "m"]
    assert (
        "is not a file of"
        in cli("classify", "apply", tmp_path / "quiet.wav", clips, status=1).stderr
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{0},a\n", "needs a header line with the columns file, label"),
        ("file,label\n{0},\n", "line 2: no label"),
        ("file,label\ngone.wav,a\n", "line 2: there is no file"),
        ("file,label\n{0},a\n{0},a\n", "at least two labels"),
        ("file,label\n{0},a\n{0},a\n{0},b\n", "'b' has one"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(cli, clips, tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text.format(clips / "test/f/dull/11.wav"))
    assert (
        cause
        in cli("classify", "train", tmp_path / "t.csv", "--out", tmp_path / "c", status=1).stderr
    )
    assert not (tmp_path / "c").exists()
