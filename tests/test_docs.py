"""Runs the `sh` and `python` blocks of the README and docs/, in a folder of sample recordings.

Each block is a process of its own. What a block leaves running with `&` is stopped when its page
ends. A block after the line `<!-- not run: REASON -->` is only checked: Python must compile, and
each `streamspk` command must exist and have the options that it is given.
"""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import textwrap
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

import pytest
import soundfile
import typer.main

from streamspk import bundled
from streamspk.cli.main import build
from streamspk.labels.transcripts.transcript import read_transcript
from streamspk.units import RATE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(
    r"(<!-- not run: [^\n]+-->\s*)?^ *```(\w*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL
)
COMMAND = re.compile(
    r"(?:^|[|;&] *|\bsudo +(?:-u \S+ +)?)(?:\S*bin/)?streamspk "
    r"((?:[^\n|;&#'\"]|'[^']*'|\"[^\"]*\")*)",
    re.M,
)


class CodeBlock(NamedTuple):
    """A fenced block of a page."""

    is_run: bool
    language: str
    code: str


def blocks(page):
    """The page's `sh` and `python` blocks."""
    found = BLOCK.findall(page.read_text(encoding="utf-8"))
    return [
        CodeBlock(not excuse, kind, textwrap.dedent(code))
        for excuse, kind, code in found
        if kind in {"sh", "python"}
    ]


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    """A folder with every file that the pages' examples name."""
    folder = tmp_path_factory.mktemp("docs")

    def write(name, samples):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(folder / name, samples, RATE)

    shutil.copytree(bundled.ENROLL, folder / "presenters")
    shutil.copy(bundled.GUEST, folder)
    write("clip.wav", soundfile.read(bundled.CONVERSATION)[0][RATE // 2 : 11 * RATE // 2])
    # A second longer, or it would be a copy of Monday's, and no voice would recur.
    write("archive/2024/tuesday.flac", [*soundfile.read(bundled.CONVERSATION)[0], *[0.0] * RATE])
    for name in ("show", "archive/monday"):
        shutil.copy(bundled.CONVERSATION, folder / f"{name}.opus")
    for name in ("show", "archive/monday", "archive/2024/tuesday"):
        (folder / f"{name}.rttm").write_text(
            bundled.REFERENCE.read_text().replace("conversation", Path(name).name)
        )
    words = shutil.copy(ROOT / "tests/labels/whisper-tiny/segments.json", folder / "show.json")
    (folder / "show.srt").write_text(read_transcript(words).with_speakers([], "srt").text)
    for name, path in {"Ada": bundled.ADA, "Ben": bundled.BEN, "Cora": bundled.GUEST}.items():
        for number, part in enumerate(soundfile.read(path)[0][: 30 * RATE].reshape(3, -1), 1):
            write(f"speakers/{name}/{number}.flac", part)
    for name in ("config", "tools"):
        shutil.copytree(ROOT / name, folder / name)
    return folder


def stop_group(leader):
    with suppress(ProcessLookupError):
        os.killpg(leader, signal.SIGKILL)


@each([page for page in PAGES if any(block.is_run for block in blocks(page))])
def test_a_pages_commands_and_code_run(page, recordings, tmp_path):
    folder = shutil.copytree(recordings, tmp_path / "work")
    (tmp_path / "settings.yaml").write_text("metrics: 127.0.0.1:0\n")  # pages run side by side
    environment = os.environ | {
        "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
        "STREAMSPK_STATE": str(tmp_path / "state"),
        "STREAMSPK_CONFIG": str(tmp_path / "settings.yaml"),
    }
    interpreters = {"sh": ["bash", "-ec"], "python": [sys.executable, "-c"]}
    log = tmp_path / "log"
    with ExitStack() as stack, log.open("w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        for is_run, language, code in blocks(page):
            if not is_run:
                continue
            command = [*interpreters[language], code]
            running = subprocess.Popen(
                command, cwd=folder, env=environment, start_new_session=True, **streams
            )
            stack.callback(stop_group, running.pid)
            assert running.wait(180) == 0, f"{code}\n{log.read_text()[-3000:]}"
    assert "Traceback" not in log.read_text()


@each(PAGES)
def test_every_command_and_option_that_a_page_shows_exists(page):
    root = typer.main.get_command(build())
    for _, language, code in blocks(page):
        if language == "python":
            compile(code, page.name, "exec")
            continue
        for line in COMMAND.findall(code.replace("\\\n", " ")):
            words = shlex.split(line)
            command = root
            while hasattr(command, "commands") and not words[0].startswith("-"):
                assert words[0] in command.commands, line
                command = command.commands[words.pop(0)]
            options = {"--help"}.union(
                *(param.opts + param.secondary_opts for param in command.params)
            )
            used = {word.partition("=")[0] for word in words if word.startswith("--")}
            assert used <= options, line


@each(PAGES)
def test_links_within_the_project_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
            assert anchor in {
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            }


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
