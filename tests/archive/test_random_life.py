"""An archive goes through random changes, and after each the index is held against a fresh one.

$STREAMSPK_LIVES sets how many seeds are run.
"""

import os
import random
import shutil
from collections import Counter
from itertools import count

import msgspec
import numpy as np
import pytest

from streamspk.archive.correct import correct, undo
from streamspk.archive.forget import forget_missing
from streamspk.archive.indexing.batch import Options, index_paths
from streamspk.archive.learn import learn
from streamspk.archive.places import Stretch
from streamspk.archive.search.lookup import find_recording
from streamspk.archive.search.queries import Filter, totals
from streamspk.model.background import load_model, save_model
from streamspk.names import name_key
from streamspk.speakers import erase, switch
from streamspk.state.directory import State
from streamspk.store.speakers import list_speakers, put_profile, stored_profiles
from streamspk.units import RATE
from tests.audio.encode import encode

CODECS = {".wav": "pcm_s16le", ".flac": "flac", ".mp3": "libmp3lame"}
CASTS = [("Ada", "Ben"), ("Ben", "guest"), ("guest", "Ada")]
PART = 5 * RATE
TIMES = (5 * RATE // 2, 17 * RATE // 2)  # one in each person's part
STRETCH = Stretch(7 * RATE // 2, 9 * RATE // 2)  # within the first


class Life:
    """The archive and its state, and a plain record of what must be true of them.

    `blank` gets the same changes of speakers and model, and never indexes anything.
    """

    def __init__(self, seed, state, blank, voices, root):
        self.random = random.Random(seed)
        self.state = state
        self.blank = blank
        self.root = root
        self.folder = root / "archive"
        self.folder.mkdir()
        self.numbers = count()
        self.takes = [
            np.concatenate(
                [voices[a][n * PART :][:PART], np.zeros(RATE, "f"), voices[b][n * PART :][:PART]]
            )
            for n, (a, b) in enumerate(CASTS)
        ]
        self.files = {}  # the take in each file
        self.links = {}  # the file behind each link
        self.corrections = {}  # the name for each take and place, the oldest first
        self.learned = {}  # the same, for those that an enrollment has gained
        self.enrolled = ["Ada", "Ben"]
        self.removed = []
        self.former_names = {}
        for take in range(len(CASTS)):
            self.write(take, ".wav")

    def new_path(self, suffix):
        return self.folder / f"{next(self.numbers)}{suffix}"

    def write(self, take, suffix):
        self.files[encode(self.new_path(suffix), self.takes[take], CODECS[suffix])] = take

    def some_file(self):
        return self.random.choice(sorted(self.files))

    def holdings(self):
        """The take behind each path that can be read."""
        links = {link: self.files[to] for link, to in self.links.items() if to in self.files}
        return self.files | links

    def people(self):
        return sorted({*self.enrolled, *filter(None, self.corrections.values())})

    def respelled(self, name):
        return self.random.choice([name, name.lower(), name.upper(), name.replace(" ", "_")])

    def copy(self):
        path = self.some_file()
        self.files[shutil.copy(path, self.new_path(path.suffix))] = self.files[path]

    def move(self):
        path = self.some_file()
        self.files[path.rename(self.new_path(path.suffix))] = self.files.pop(path)

    def swap(self):
        a = self.some_file()
        b = self.random.choice([path for path in self.files if path != a])
        spare = a.rename(self.root / "spare")
        b.rename(a)
        spare.rename(b)
        self.files[a], self.files[b] = self.files[b], self.files[a]

    def link(self):
        path = self.some_file()
        link = self.new_path(path.suffix)
        link.symlink_to(path)
        self.links[link] = path

    def recode(self):
        self.write(self.random.randrange(len(CASTS)), self.random.choice([".flac", ".mp3"]))

    def delete(self):
        if len(self.files) > 2:
            path = self.some_file()
            path.unlink()
            del self.files[path]

    def correct(self, places=TIMES, known=None):
        path, take = self.random.choice(sorted(self.holdings().items()))
        place = self.random.choice(places)
        if place == STRETCH and (take, TIMES[0]) in self.corrections:
            place = TIMES[0]  # or else this record would have to hold what lies under each
        known = known or self.random.choice([None, *self.people()])
        name = known or f"Person {next(self.numbers)} Quux"
        given = self.respelled(name) if known else name
        recording = find_recording(self.state, str(path))
        correct(self.state, recording, place, given, False, 0.8)
        self.corrections[take, place] = name
        if self.learned.get((take, place), name) != name:
            del self.learned[take, place]
        return recording, take

    def correct_a_stretch(self):
        self.correct([STRETCH])

    def learn(self):
        if self.enrolled:
            name = self.random.choice(self.enrolled)
            recording, take = self.correct(TIMES[1:], name)
            assert not learn(self.state, recording, TIMES[1], force=True).refused
            self.learned[take, TIMES[1]] = name

    def undo(self):
        for path, take in sorted(self.holdings().items()):
            if (take, TIMES[1]) in self.corrections:
                undo(self.state, find_recording(self.state, str(path)), TIMES[1])
                del self.corrections[take, TIMES[1]]
                self.learned.pop((take, TIMES[1]), None)
                return

    def replace_name(self, name, new_name):
        for record in (self.corrections, self.learned):
            record.update({key: new_name for key in record if record[key] == name})
        self.learned = {key: own for key, own in self.learned.items() if own}
        if name in self.enrolled:
            self.enrolled.remove(name)
            self.enrolled += [new_name] if new_name else []

    def states_knowing(self, name):
        return [self.state, self.blank] if name in self.enrolled else [self.state]

    def rename(self):
        name = self.random.choice(self.people())
        new_name = f"Renamed {next(self.numbers)} Quux"
        for state in self.states_knowing(name):
            erase.rename(state, self.respelled(name), new_name)
        self.former_names[new_name] = [name, *self.former_names.get(name, [])]
        self.replace_name(name, new_name)

    def remove(self):
        if len(self.people()) > 1:
            name = self.random.choice(self.people())
            for state in self.states_knowing(name):
                erase.remove(state, self.respelled(name))
            self.removed += [name, *self.former_names.get(name, [])]
            self.replace_name(name, None)

    def change_model(self):
        model = load_model()
        gain = (1.001 + next(self.numbers) / 1e4) * model.gain
        save_model(msgspec.structs.replace(model, gain=gain), self.root / "model.npz")
        for state in (self.state, self.blank):
            switch.use_model(state, self.root / "model.npz")

    def bring_back_everything(self):
        for take in set(range(len(CASTS))) - set(self.files.values()):
            self.write(take, ".flac")

    def index(self, state):
        index_paths(state, [self.folder], Options(jobs=1))
        forget_missing(state, [self.folder])

    def check(self):
        self.index(self.state)
        self.check_corrections()
        self.check_enrollments()
        self.check_totals()
        stored = b"".join(path.read_bytes() for path in self.state.path.iterdir()).lower()
        # Three letters turn up in any audio by chance.
        for name in (name for name in self.removed if len(name) > 3):
            assert name_key(name).encode() not in stored.replace(b"_", b" ")

    def check_corrections(self):
        index = self.state.index()
        rows = {row.name: row for row in index.recordings()}
        assert set(rows) == set(map(str, self.holdings()))
        for path, take in self.holdings().items():
            turns = index.named_turns(rows[str(path)], 0.8)
            found = {
                place: turn.speaker
                for place, at in {STRETCH: 4 * RATE, **dict(zip(TIMES, TIMES, strict=True))}.items()
                for turn in turns
                if turn.corrected and turn.start <= at < turn.end
                if place != STRETCH or turn[:2] == STRETCH
            }
            assert found == {at: name for (of, at), name in self.corrections.items() if of == take}

    def check_enrollments(self):
        plain = {speaker.name: speaker.clips for speaker in list_speakers(self.blank.db)}
        found = {speaker.name: speaker.clips for speaker in list_speakers(self.state.db)}
        assert found == Counter(plain) + Counter(self.learned.values())

    def check_totals(self):
        """The fresh index is of the largest file of each take, so it has no copies to tell."""
        by_size = sorted(self.files, key=lambda path: path.stat().st_size)
        masters = {self.files[path]: path for path in by_size}
        self.blank.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        with State(shutil.copytree(self.blank.path, self.root / "fresh")) as fresh:
            for speaker in stored_profiles(self.state.db):
                if speaker.name in self.learned.values():
                    put_profile(fresh.db, speaker.id, speaker.recogniser_id, speaker.profile)
            index_paths(fresh, list(masters.values()), Options(jobs=1))
            for (take, at), name in self.corrections.items():
                if take in masters:
                    correct(fresh, find_recording(fresh, str(masters[take])), at, name, False, 0.8)
            expected = totals(fresh, Filter(0.8))
        shutil.rmtree(self.root / "fresh")
        found = totals(self.state, Filter(0.8))
        assert {row.speaker: (row.seconds, row.turns, row.recordings) for row in found} == {
            row.speaker: (row.seconds, row.turns, row.recordings) for row in expected
        }


@pytest.mark.parametrize("seed", range(int(os.environ.get("STREAMSPK_LIVES", 1))))
def test_nothing_is_lost_counted_twice_or_left_behind(seed, enrolled, voices, tmp_path):
    with State(shutil.copytree(enrolled.path, tmp_path / "blank")) as blank:
        life = Life(seed, enrolled, blank, voices, tmp_path)
        steps = [
            life.copy,
            life.move,
            life.swap,
            life.link,
            life.change_model,
            life.learn,
            life.undo,
        ]
        steps += 2 * [life.recode, life.delete, life.correct, life.rename, life.remove]
        life.random.shuffle(steps)
        life.index(enrolled)
        for step in (
            life.correct_a_stretch,
            life.correct,
            life.learn,
            *steps,
            life.bring_back_everything,
        ):
            print(step.__name__)  # shown if it fails
            step()
            life.check()
        assert any(len(name) > 3 for name in life.removed) or seed
