"""The `streamspk` command: gathers the commands, and turns a failure into one line and a status."""

import atexit
import gc
import importlib
import logging
import os
import signal
import sqlite3
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from streamspk.cli.encoding import use_utf8
from streamspk.errors import StreamspkError

# Modules of this package, each with an `app`, in the order that --help lists them.
GROUPS = [
    "demo",
    "diarize",
    "speakers",
    "verifier",
    "backup",
    "daemon",
    "send",
    "listen",
    "index",
    "search",
    "voices",
    "correct",
    "forget",
    "web",
    "recognise",
    "train",
    "evaluate",
    "classify",
]
EXTRA_OF_MODULE = {
    "dask": "cluster",
    "distributed": "cluster",
    "joblib": "train",
    "matplotlib": "train",
    "sklearn": "train",
    "torch": "network",
}


def _cause(error: Exception) -> str:
    """The line that tells the user what went wrong. A bug is raised again, for its traceback."""
    if isinstance(error, ModuleNotFoundError) and error.name:
        library = error.name.partition(".")[0]
        if extra := EXTRA_OF_MODULE.get(library):
            return f"this needs the extra '{extra}': pip install 'streamspk[{extra}]'"
    match error:
        case OSError(strerror=str(reason)):
            return f"{error.filename}: {reason}" if error.filename else reason
        case sqlite3.OperationalError():
            return f"the state's database: {error}"
        case sqlite3.DatabaseError() if type(error) is sqlite3.DatabaseError:
            return f"the state's database is damaged: {error}"
        case StreamspkError() | OSError():
            return str(error)
    raise error


def _summarise(group: Any) -> None:
    """Lists each command with its whole first sentence, which would otherwise be cut short."""
    for command in getattr(group, "commands", {}).values():
        help_text = " ".join((command.help or "").split())
        first_sentence, _, _ = help_text.partition(". ")
        command.short_help = first_sentence.rstrip(".") + "."
        _summarise(command)


class _Commands(TyperGroup):
    """The root group, through which every command runs and fails."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        _summarise(self)

    def invoke(self, ctx: Any) -> None:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:
            # Python flushes stdout once more on its way out.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(128 + signal.SIGPIPE)
        except KeyboardInterrupt:
            sys.exit(128 + signal.SIGINT)
        except Exception as error:
            from streamspk.cli.options import tell

            tell(f"streamspk: {_cause(error)}")
            sys.exit(1)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print("streamspk", version("streamspk"))
        raise typer.Exit


def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Says who is speaking, in live audio and in archives. Start with `streamspk demo`."""
    logging.basicConfig(format="%(message)s")


def build() -> typer.Typer:
    """The command line with all its commands."""
    app = typer.Typer(
        cls=_Commands,
        callback=_root,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
    )
    for group in GROUPS:
        app.add_typer(importlib.import_module(f"streamspk.cli.{group}").app)
    return app


def main() -> None:
    """The entry point: sets the process up, and runs the command that was asked for."""
    use_utf8()
    # Set before NumPy loads: BLAS threads spin beside our worker processes, and gain nothing on
    # matrices this small.
    for library in ("OPENBLAS", "OMP", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    # Or on the way out, the collector would go through numba's 100,000 objects several times.
    atexit.register(gc.freeze)
    build()(prog_name="streamspk")
