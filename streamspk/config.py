"""The settings file, and where the state lives. config/streamspk.yaml explains every key."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
import platformdirs
from msgspec import Meta

from streamspk.errors import StreamspkError
from streamspk.events import StreamName
from streamspk.scoring.decision import LEAST_CONFIDENCE

SYSTEM_CONFIG = Path("/etc/streamspk/streamspk.yaml")
Settings = TypeVar("Settings")


class _Section(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """A group of settings, in which an unknown key is an error."""


class Tcp(_Section, frozen=True):
    """Where the daemon listens besides its ipc sockets, and whom it admits there."""

    requests: str | None = None
    events: str | None = None
    secret_key: Path | None = None
    allowed_keys: tuple[Path, ...] = ()


class Client(_Section, frozen=True):
    """How `send`, `capture`, `listen` and `status` reach the daemon."""

    connect: str | None = None
    daemon_key: Path | None = None
    secret_key: Path | None = None
    buffer_s: Annotated[float, Meta(ge=5, le=3600)] = 300.0
    wait_s: Annotated[float, Meta(gt=0, le=1e9)] = 300.0


class Config(_Section, frozen=True):
    """The whole settings file."""

    state: Path | None = None
    least_confidence: Annotated[float, Meta(gt=0, le=1)] = LEAST_CONFIDENCE
    svm_changes: bool = False
    metrics: str | bool = True
    feeds: tuple[StreamName, ...] = ()
    keep_events_days: Annotated[float, Meta(gt=0)] | None = 90.0
    keep_live_voiceprints_days: Annotated[float, Meta(gt=0)] | None = 90.0
    max_streams: Annotated[int, Meta(ge=1, le=10_000)] = 500
    idle_timeout_s: Annotated[float, Meta(ge=1)] = 30.0
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    tcp: Tcp = Tcp()
    client: Client = Client()


def find_config(path: Path | None = None) -> Path | None:
    """`path`, else $STREAMSPK_CONFIG, else the user's file, else the system's, else none."""
    if named := path or os.environ.get("STREAMSPK_CONFIG"):
        return Path(named).expanduser()
    usual = (platformdirs.user_config_path("streamspk") / SYSTEM_CONFIG.name, SYSTEM_CONFIG)
    return next((file for file in usual if os.access(file, os.F_OK)), None)


def load_config(path: Path | None = None) -> Config:
    """The settings of the file that `find_config` picks."""
    file = find_config(path)
    return Config() if file is None else read_settings(file, Config)


def read_settings(file: Path, kind: type[Settings]) -> Settings:
    """A YAML file as a struct or dataclass.

    Errors name the key, and paths are relative to the file's folder.
    """

    def to_path(_: type, value: object) -> Path:
        if not isinstance(value, str) or not value:
            raise TypeError("Expected a path; put one that looks like a number in quotes")
        return file.absolute().parent / Path(value).expanduser()

    shape = msgspec.inspect.type_info(kind)
    settings = _read_yaml(file, shape)
    if isinstance(settings, dict):
        # A heading whose entries are all commented out reads as null.
        fields = getattr(shape, "fields", ())
        groups = (
            msgspec.inspect.StructType,
            msgspec.inspect.DataclassType,
            msgspec.inspect.VarTupleType,
        )
        headings = {field.name for field in fields if isinstance(field.type, groups)}
        settings = {k: v for k, v in settings.items() if v is not None or k not in headings}
    try:
        return msgspec.convert(settings, kind, strict=False, dec_hook=to_path)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        where = f"{key.rstrip('`')}: " if key else ""
        problem = problem.replace("Object contains unknown field", "there is no setting")
        raise StreamspkError(f"{file}: {where}{problem}") from None


def state_directory(option: Path | str | None, config: Config) -> Path:
    """--state, else $STREAMSPK_STATE, else the settings file's, else the user's data directory."""
    chosen = option or os.environ.get("STREAMSPK_STATE") or config.state
    return Path(chosen or platformdirs.user_data_path("streamspk")).expanduser().absolute()


def _read_yaml(file: Path, shape: msgspec.inspect.Type) -> Any:
    """The file's content. Any fault in it becomes an error of one line."""
    import yaml  # most commands run with no file, and start sooner without it

    try:
        text = file.read_text(encoding="utf-8-sig")
        root = yaml.compose(text, yaml.SafeLoader)
        _refuse_repeated_keys(file, root)
        _keep_as_typed(root, shape)
        settings = root and yaml.SafeLoader("").construct_document(root)
    except OSError as error:
        raise StreamspkError(f"cannot read {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise StreamspkError(f"{file} is not UTF-8 text; save it as UTF-8") from None
    except (yaml.YAMLError, ValueError) as error:
        mark = getattr(error, "problem_mark", None)
        problem = getattr(error, "problem", error)
        line = f", line {mark.line + 1}" if mark else ""
        problem = re.sub(r"found character '\\t'.*", "found a tab; use spaces", str(problem))
        raise StreamspkError(f"{file}{line}: {' '.join(problem.split())}") from None
    return {} if settings is None else settings


def _keep_as_typed(node: Any, shape: msgspec.inspect.Type) -> None:
    """Where text is wanted, keeps YAML from reading `007` as 7, or `no` as false.

    A choice among words may be in any case.
    """
    match getattr(node, "id", None), shape:
        case "mapping", msgspec.inspect.StructType() | msgspec.inspect.DataclassType():
            shapes = {field.name: field.type for field in shape.fields}
            for key, value in node.value:
                _keep_as_typed(value, shapes.get(str(key.value), msgspec.inspect.AnyType()))
        case "sequence", msgspec.inspect.VarTupleType(item_type=item_shape):
            for item in node.value:
                _keep_as_typed(item, item_shape)
        case "scalar", msgspec.inspect.Metadata(type=inner):
            _keep_as_typed(node, inner)
        case "scalar", msgspec.inspect.StrType() if not node.tag.endswith(":null"):
            node.tag = "tag:yaml.org,2002:str"
        case "scalar", msgspec.inspect.LiteralType(values=choices) if node.value.lower() in choices:
            node.value = node.value.lower()


def _refuse_repeated_keys(file: Path, node: Any, depth: int = 2) -> None:
    """Raises if a key is set twice: YAML readers would keep the last value in silence."""
    if not depth or getattr(node, "id", None) != "mapping":
        return
    seen = set()
    for key, value in node.value:
        if str(key.value) in seen:
            raise StreamspkError(
                f"{file}, line {key.start_mark.line + 1}: {key.value} is set twice"
            )
        seen.add(str(key.value))
        _refuse_repeated_keys(file, value, depth - 1)
