"""The events' JSON, against the protocol page and the shipped schema."""

import json
from pathlib import Path
from typing import get_args

import pytest

from streamspk import events
from streamspk.errors import StreamspkError

DOCS = Path(__file__).parents[1] / "docs"
VALUES = {
    "version": 1,
    "seq": 7,
    "stream": "studio",
    "run": "ab12",
    "at": 3.2,
    "time": "2027-01-02T03:04:05.250000Z",
    "source": "a.wav",
    "duration": 3.2,
    "reason": "finished",
    "turn": 1,
    "start": 0.5,
    "end": 2.5,
    "speaker": 'Zoë "Z"',
    "label": 'Zoë "Z"',
    "confidence": 0.9,
    "llr": -1.5,
    "candidates": [{"speaker": 'Zoë "Z"', "confidence": 0.9}],
    "start_time": None,
}


@pytest.mark.parametrize("kind", get_args(events.Event))
def test_every_type_round_trips_and_is_documented(kind):
    plain = {"type": kind.__struct_config__.tag} | {
        field: VALUES[field] for field in kind.__struct_fields__
    }
    event = events.decode(json.dumps(plain))
    assert type(event) is kind
    assert json.loads(events.encode(event)) == plain
    assert event.topic == f"{plain['type']}/studio/"
    manual = (DOCS / "protocol.md").read_text()
    assert all(f"`{word}`" in manual for word in (event.type, *plain))


def test_the_shipped_schema_is_the_generated_one():
    assert json.loads((DOCS / "events.schema.json").read_text()) == events.json_schema()


@pytest.mark.parametrize("name", ["", "a" * 65, "a/b", "a b", "a\n", "é"])
def test_bad_stream_names(name):
    with pytest.raises(StreamspkError, match="1 to 64"):
        events.check_stream_name(name)
