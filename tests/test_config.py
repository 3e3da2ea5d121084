"""Reading the settings file, and finding the state."""

from pathlib import Path

import msgspec
import pytest

from streamspk.config import Client, Config, Tcp, load_config, state_directory
from streamspk.errors import StreamspkError

ROOT = Path(__file__).parents[1]
EXAMPLE = ROOT / "config/streamspk.yaml"


def load(folder, text):
    file = folder / "settings.yaml"
    file.write_bytes(text.encode() if isinstance(text, str) else text)
    return load_config(file)


def test_the_example_holds_the_defaults():
    assert load_config(EXAMPLE) == Config()


@pytest.mark.parametrize("section", [Config, Tcp, Client])
def test_the_example_and_the_manual_name_every_key(section):
    for field in msgspec.structs.fields(section):
        assert f"{field.name}:" in EXAMPLE.read_text()
        assert field.name in (ROOT / "docs/configuration.md").read_text()


def test_a_file_saved_on_windows_reads_the_same(tmp_path):
    clean = "state: émission\nclient:\n  buffer_s: 60\n"
    assert load(tmp_path, "\ufeff" + clean.replace("\n", "\r\n")) == load(tmp_path, clean)
    assert load(tmp_path, clean).state == tmp_path / "émission"


@pytest.mark.parametrize(
    "text", ["", "# nothing\n", "---\n", "tcp:\nclient:\n", "feeds:\n", "max_streams: '500'"]
)
def test_empty_and_quoted_forms(tmp_path, text):
    assert load(tmp_path, text) == Config()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("least_confidence: 80", "least_confidence: Expected `float` <= 1"),
        ("least_confidence: 0,8", "least_confidence"),
        ("least_confidence: .nan", "least_confidence"),
        ("min_confidense: 0.8", "there is no setting `min_confidense`"),
        ("client:\n  bufer_s: 9", "client: there is no setting `bufer_s`"),
        ("tcp:\n  allowed_keys: [3]", r"tcp.allowed_keys\[0\]"),
        ("feeds: [a b]", r"feeds\[0\]"),
        ("max_streams: 1\nmax_streams: 2", "line 2: max_streams is set twice"),
        ("client:\n\tbuffer_s: 9", "line 2: found a tab"),
        ("state: [", "line 1"),
        ("just words", "Expected `object`"),
        ("state: é".encode("cp1252"), "UTF-8"),
        ("state: x".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_fault_is_named_in_one_line(tmp_path, text, cause):
    with pytest.raises(StreamspkError, match=cause) as raised:
        load(tmp_path, text)
    assert "\n" not in str(raised.value)


def test_words_are_taken_as_they_were_typed(tmp_path):
    config = load(tmp_path, "log_level: INFO\nfeeds: [2024, 007, 1.10, no, 2024-03-01, 1_0]\n")
    assert config == Config(feeds=("2024", "007", "1.10", "no", "2024-03-01", "1_0"))


def test_a_named_file_must_exist(tmp_path):
    with pytest.raises(StreamspkError, match="No such file"):
        load_config(tmp_path / "absent.yaml")


def test_the_order_of_the_states(monkeypatch):
    config = Config(state=Path("/file"))
    assert state_directory(None, Config()).name == "streamspk"
    assert state_directory(None, config) == Path("/file")
    monkeypatch.setenv("STREAMSPK_STATE", "/environment")
    assert state_directory(None, config) == Path("/environment")
    assert state_directory(Path("/option"), config) == Path("/option")
