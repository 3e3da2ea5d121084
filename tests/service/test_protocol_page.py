"""The producer and the subscriber of docs/protocol.md, as they stand there, with bare pyzmq."""

import os
import re
import subprocess
import sys
from pathlib import Path

import msgspec
import soundfile

from streamspk.service.protocol import wire
from streamspk.units import RATE

PAGE = (Path(__file__).parents[2] / "docs/protocol.md").read_text()


def test_the_page_s_clients_work_without_the_package(rig, conversation, tmp_path):
    soundfile.write(tmp_path / "clip.wav", conversation, RATE)
    sockets = Path(rig.address.endpoint.removeprefix("ipc://")).parent
    producer, subscriber = (
        subprocess.run(
            [sys.executable, "-c", f"import sys; sys.modules['streamspk'] = None\n{code}"],
            cwd=tmp_path,
            env=os.environ | {"STREAMSPK_STATE": str(sockets)},
            stdout=subprocess.PIPE,
            text=True,
            check=True,
        ).stdout
        for code in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    )
    run = rig.events("studio")
    assert producer == f"stored up to seq {run[-1].seq}\n"
    assert subscriber.splitlines() == [
        f"{e.label} {e.start} {e.end}" for e in run if e.type == "turn"
    ]
    assert {"Ada", "Ben"} <= set(subscriber.split())


def test_the_page_names_every_message_field_and_error():
    kinds = [
        kind
        for kind in (*wire.Request.__args__, *wire.Reply.__args__)
        if kind is not wire.StatusReport
    ]
    words = {field.name for kind in kinds for field in msgspec.structs.fields(kind)}
    words |= {kind.__struct_config__.tag for kind in kinds} | set(wire.CODES)
    assert [word for word in words if f"`{word}`" not in PAGE] == []
