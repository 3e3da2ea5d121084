"""What `speakers remove` promises, checked on the bytes of a state that is in use."""

import json

from streamspk import bundled
from streamspk.service.client.sender import send
from tools.bench.rig import Rig

FIRST_NAME = "Wilhelmina Pâquerette"
NAME = "Xiomara Quirós"


def test_no_byte_of_a_removed_speaker_stays_in_a_running_daemons_state(cli, enrolled):
    here = ("--state", enrolled.path)
    db = enrolled.db
    db.execute("PRAGMA wal_autocheckpoint = 0")

    def everything():
        return b"".join(path.read_bytes() for path in enrolled.path.rglob("*") if path.is_file())

    def column(query):
        return [value for (value,) in db.execute(query, (speaker_id,))]

    cli("speakers", "rename", "Ada", FIRST_NAME, *here)
    with Rig(enrolled.path) as rig:
        send(rig.address, "studio", bundled.CONVERSATION)
        cli("speakers", "rename", FIRST_NAME, NAME, *here)
        cli("index", bundled.CONVERSATION, "--jobs", 1, *here)
        cli("correct", bundled.CONVERSATION, "3", NAME, *here)
        (speaker_id,) = db.execute("SELECT id FROM speakers WHERE name = ?", (NAME,)).fetchone()
        clips = column("SELECT flac FROM clips WHERE speaker_id = ?")
        profiles = column("SELECT profile FROM speakers WHERE id = ?")
        prints = column(
            "SELECT vector FROM voiceprints JOIN voices ON id = voice_id"
            " WHERE speaker_id = ? AND posterior > .5"
        )
        assert len(prints) >= 2  # live and from the file
        # Short pieces, since a long value is spread over several pages.
        pieces = [
            blob[at : at + 24]
            for blob in clips + profiles + prints
            for at in (len(blob) // 3, len(blob) // 2)
        ]
        secrets = [
            FIRST_NAME.encode(),
            NAME.encode(),
            *(piece for piece in pieces if len(set(piece)) > 12),
        ]
        stored = rig.events()
        before = everything()
        assert sum(secret in before for secret in secrets) >= len(secrets) - 2 > 4
        assert FIRST_NAME.encode() in before and NAME.encode() in before
        bens = cli("search", "Ben", "--json", *here).stdout.splitlines()

        said = cli("speakers", "remove", NAME, *here, input="y\n").stdout
        after = everything()
        assert [secret for secret in secrets if secret in after] == []
        assert "Exports, backups and events already delivered" in said
        assert [event.seq for event in rig.events()] == [event.seq for event in stored]
        assert {event.speaker for event in rig.events() if event.type == "turn"} == {"Ben", None}
        found = cli("search", "Ben", "--json", *here).stdout.splitlines()
        assert [json.loads(line)["start"] for line in found] == [
            json.loads(line)["start"] for line in bens
        ]
    assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
