"""`streamspk demo`, from start to end."""

import os
import re
from itertools import groupby


def test_the_demo_names_the_two_hosts_and_leaves_nothing_behind(process, tmp_path):
    (tmp_path / "broken.yaml").write_text("no such setting: 1")
    scratch = tmp_path / "tmp"
    scratch.mkdir()
    own = {
        "STREAMSPK_STATE": str(tmp_path / "mine"),
        "STREAMSPK_CONFIG": str(tmp_path / "broken.yaml"),
    }
    output = process("demo", cwd=tmp_path, env=os.environ | own | {"TMPDIR": str(scratch)}).stdout
    turns = re.findall(r" turn +(\S+) \(", output)
    labels = [label for label, _ in groupby(turns)]
    guest = labels[3]
    assert labels == ["Ada", "Ben", "Ada", guest, "Ben", guest, "Ada", "Ben"]
    assert guest.startswith("unknown-")
    assert f'streamspk_events_total{{type="turn"}} {len(turns)}' in output
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["broken.yaml", "tmp"]
