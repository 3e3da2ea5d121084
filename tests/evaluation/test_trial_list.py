"""Reading trial lists."""

import pytest

from streamspk.errors import StreamspkError
from streamspk.evaluation.trial_list import Trial, read_trials


@pytest.fixture
def read(tmp_path):
    (tmp_path / "d").mkdir()
    for name in ("d/a.wav", "é b.wav"):
        (tmp_path / name).touch()

    def parse(text):
        (tmp_path / "list").write_bytes(text.encode())
        return read_trials(tmp_path / "list", tmp_path, {"ada": "Ada"}.get)

    return parse


@pytest.mark.parametrize(
    "text",
    [
        'd/a.wav "é b.wav" target\nada d/a.wav nontarget\n',
        '1  d/a.wav  "é b.wav" \n\n# a comment\n0 ada d/a.wav',
        "\ufeffmodel\ttest\tkey\r\nd\\a.wav\té b.wav\tTarget\r\nada\td/a.wav\tNONTARGET\r\n",
        "key,note,test,enrollment\n1,x,e\u0301 b.wav,d/a.wav\n0,,d/a.wav,ada\n",
        "My trials;;\nd/a.wav; é b.wav; 1\nada;d/a.wav;0;\n;;\n",
        '"d/a.wav","é b.wav","TRUE"\n"ada","d/a.wav","FALSE"\n',
    ],
)
def test_lists_as_people_save_them_give_the_same_trials(read, tmp_path, text):
    a = tmp_path / "d/a.wav"
    b = tmp_path / "é b.wav"
    assert read(text) == [Trial(a, b, True), Trial("Ada", a, False)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("ada d/a.wav targte\n", "line 1: expected"),
        ("ada d/a.wav 1\nbob d/a.wav 0\n", "line 2: 'bob' is neither"),
        ("ada gone.wav 1\n", "line 1: there is no file 'gone.wav'"),
        ("ada d/a.wav 1\n", "both target and nontarget"),
        ("", "both target and nontarget"),
    ],
)
def test_a_bad_list_is_refused_with_its_line(read, text, cause):
    with pytest.raises(StreamspkError, match=cause):
        read(text)
