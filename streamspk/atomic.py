"""Files that appear whole or not at all."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

from streamspk.errors import StreamspkError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Gives a hidden name to write to, which becomes `path` if the block raises nothing."""
    draft = path.with_name(f".{secrets.token_hex(6)}{path.suffix}")
    try:
        # One by one: `mkdir(parents=True)` recurses, and fails in a tree 1,000 folders deep.
        for folder in reversed(list(takewhile(lambda up: not up.is_dir(), path.parents))):
            folder.mkdir(exist_ok=True)
        yield draft
        draft.replace(path)
    except OSError as error:
        raise StreamspkError(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_file(path: Path, content: str | bytes) -> None:
    with replacing(path) as draft:
        draft.write_bytes(content.encode() if isinstance(content, str) else content)
