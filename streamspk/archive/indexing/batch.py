"""Indexes files and folders: plans the work, has it done, and stores each file as it finishes."""

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from streamspk.archive.indexing.catalogue import Catalogue, Entry
from streamspk.archive.indexing.identity import merge_migrated_copies
from streamspk.archive.indexing.outcome import Outcome, store
from streamspk.archive.indexing.pool import run_here, usable_cores
from streamspk.archive.indexing.scan import Found, Moves, find_files, is_unchanged
from streamspk.archive.indexing.work import Advance, Task
from streamspk.config import Config
from streamspk.diarization.pipeline import Pipeline
from streamspk.speaker_count import ANY_COUNT, SpeakerCount
from streamspk.state.directory import State
from streamspk.store.database import without_flushing
from streamspk.store.index import catalogue, corrections, recordings
from streamspk.store.index.rows import File, Recording, as_text
from streamspk.store.speakers import last_change
from streamspk.times import NamePattern
from streamspk.units import RATE

_TAIL_PER_JOB = 8


@dataclass(frozen=True)
class Options:
    """How to index: the options of the `index` command."""

    jobs: int | None = None  # None: every core that this process may use
    scheduler: str | None = None
    channel_mode: str | None = None  # None: as that file was indexed before, else "auto"
    aired: NamePattern | None = None
    again: bool = False
    config: Config = Config()  # noqa: RUF009 (it is immutable)
    count: SpeakerCount | None = None  # None: as that file was indexed before, else any
    entries: Mapping[str, Entry] = field(default_factory=dict)  # a catalogue's, by path

    def entry(self, file: File) -> Entry:
        """What the user says of a file. A count in its own row outranks the general one."""
        people, count = self.entries.get(file.path, Entry())
        return Entry(people, (self.count or count) if count in (None, ANY_COUNT) else count)

    def air_time(self, file: File) -> float | None:
        return self.aired.aired(file.path) if self.aired else None


@dataclass
class Summary:
    """Counts of files. `failed` and `partial` hold each path with its cause."""

    indexed: int = 0
    unchanged: int = 0
    moved: int = 0
    passed_over: int = 0
    audio_s: float = 0.0
    corrections_aside: int = 0
    without_air_time: int = 0
    failed: list[tuple[str, str]] = field(default_factory=list)
    partial: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class _Known:
    """What planning looks up once for all files."""

    moves: Moves
    recogniser_id: str
    last_enrollment: int  # a revision


# Is told the tasks, then each step of the work.
Observer = Callable[[Sequence[Task] | Advance | Outcome], object]


def index_paths(
    state: State,
    paths: Sequence[Path],
    options: Options | None = None,
    observe: Observer = lambda _: None,
    listed: Catalogue | None = None,
) -> tuple[Summary, list[Recording]]:
    """Brings the index up to date with files and folders. Also gives their rows."""
    for path in paths:
        path.lstat()
    found = find_files(paths, leave_out=state.path)
    options = options or Options()
    if listed:
        options = replace(options, entries=listed.entries(found.files))
    return index_found(state, found, options, observe), rows_for(state, found.files)


def rows_for(state: State, files: Sequence[File]) -> list[Recording]:
    """The files' recordings, failed ones included."""
    rows = [row for file in files for row in recordings.by_path(state.db, file.path)]
    return [row for row in rows if row.status != "passed over"]


def index_found(state: State, found: Found, options: Options, observe: Observer) -> Summary:
    """Indexes those of the files that need it."""
    summary = Summary(passed_over=found.passed_over, failed=list(found.unreadable))
    recogniser_id = state.index_recogniser().id
    # The next run does again whatever a power cut loses.
    with without_flushing(state.db):
        merge_migrated_copies(state.db)
        with state.upkeep() as db:
            catalogue.link_speakers(db)
        known = _Known(Moves(state.db, options.aired), recogniser_id, last_change(state.db))
        planned = (
            _plan(state, file, file.path in found.named, known, options, summary)
            for file in found.files
        )
        if tasks := [task for task in planned if task]:
            revision = state.revision()
            pipeline = state.pipeline(options.config)
            by_path = {task.file.path: task for task in tasks}
            touched = set[int]()
            observe(tasks)
            with closing(_run(pipeline, tasks, options)) as steps:
                for step in steps:
                    if isinstance(step, Outcome):
                        task = by_path[step.file.path]
                        outcome = replace(
                            step,
                            channel_mode=task.channel_mode,
                            keeps_erasure=task.keeps_erasure,
                            count=task.count,
                            people=options.entry(task.file).people or (),
                        )
                        touched |= _record(state, outcome, pipeline, revision, options, summary)
                    observe(step)
            # Only now: the audio that has left one file may have turned up in a later one.
            summary.corrections_aside = corrections.count_aside(state.db, touched)
    state.update_index()  # for speakers who were enrolled meanwhile, and lists that have changed
    return summary


def _plan(
    state: State,
    file: File,
    named: bool,
    known: _Known,
    options: Options,
    summary: Summary,
) -> Task | None:
    """The work that a file needs, if any. What needs no audio is done here."""
    rows = recordings.by_path(state.db, file.path)
    moved = not rows
    if moved:
        rows = list(known.moves.earlier_rows(file))
    people, count = options.entry(file)
    if not rows:
        return Task(file, options.channel_mode or "auto", named, count=count or ANY_COUNT)
    row = rows[0]
    if people is not None and not catalogue.lists(state.db, row.id, people):
        with state.transaction() as db:
            for each in rows:
                catalogue.set_people(db, each.id, people)
    earlier_count = catalogue.count_of(state.db, row.id)
    aired = options.air_time(file)
    # A single file given again keeps its place in the exports.
    file = replace(file, relative=row.relative) if named and not moved else file
    task = Task(file, options.channel_mode or row.channel_mode, named, count=count or earlier_count)
    if not moved and not is_unchanged(file, row):
        return task
    is_renamed = moved or as_text(file.relative) != row.relative
    is_redated = not file.is_as(row) or aired not in (None, row.aired)
    if row.path and (is_renamed or is_redated):
        with state.transaction() as db:
            recordings.place(db, row.path, file, aired)
    is_due = options.again or any(each.read_again for each in rows) or row.status == "failed"
    if is_due or (row.status == "passed over" and named):
        return task
    if row.status == "passed over":
        summary.passed_over += 1
        return None
    if row.recogniser != known.recogniser_id or _parts_otherwise(rows, task.channel_mode):
        return task
    if any(each.erased_at is not None and each.erased_at <= known.last_enrollment for each in rows):
        return replace(task, keeps_erasure=True)
    if task.count != earlier_count:
        return replace(task, keeps_erasure=True)
    if moved:
        summary.moved += 1
    else:
        summary.unchanged += 1
    if options.aired and aired is None:
        summary.without_air_time += 1
    return None


def _parts_otherwise(rows: Sequence[Recording], channel_mode: str) -> bool:
    """Whether a file could give other recordings in this mode than those that it has."""
    row = rows[0]
    if row.channels == 1 or channel_mode == row.channel_mode:
        return False
    return not (channel_mode == "mix" and len(rows) == 1)


def _run(
    pipeline: Pipeline, tasks: list[Task], options: Options
) -> Generator[Outcome | Advance, None, None]:
    if options.scheduler:
        from streamspk.archive.indexing.cluster import run_on_cluster

        return run_on_cluster(pipeline, tasks, options.scheduler)
    jobs = options.jobs or usable_cores()
    # The last files go longest first, so that no core is left alone with a long one.
    tail = -_TAIL_PER_JOB * jobs
    ordered = tasks[:tail] + sorted(tasks[tail:], key=lambda task: -task.file.size)
    return run_here(pipeline, ordered, jobs)


def _record(
    state: State,
    outcome: Outcome,
    pipeline: Pipeline,
    revision: int,
    options: Options,
    summary: Summary,
) -> set[int]:
    """Stores a file's outcome, and counts it. Gives the contents that this concerns."""
    aired = options.air_time(outcome.file)
    if aired is not None:
        outcome = replace(outcome, aired=aired)
    with state.transaction() as db:
        touched = store(db, outcome, pipeline, revision)
    if outcome.heard:
        summary.indexed += 1
        summary.audio_s += sum(heard.samples for heard in outcome.heard) / RATE
        if options.aired and aired is None:
            summary.without_air_time += 1
    match outcome.status:
        case "passed over":
            summary.passed_over += 1
        case "failed":
            summary.failed.append((outcome.file.path, str(outcome.note)))
        case "partial":
            summary.partial.append((outcome.file.path, str(outcome.note)))
    return touched
