"""A recipe: every choice that makes a model, as a YAML file."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import msgspec

from streamspk.config import read_settings
from streamspk.errors import StreamspkError
from streamspk.features.cepstra import CepstraSettings
from streamspk.training.asm import AsmSettings
from streamspk.training.backend import BackendSettings
from streamspk.training.corpus import CorpusSettings
from streamspk.training.nets.settings import NetworkSettings
from streamspk.training.systems import SystemsSettings

SHIPPED = Path(__file__).parents[1] / "data" / "recipes"


@dataclass(frozen=True)
class Recipe:
    """The sections of a recipe's file."""

    corpus: CorpusSettings = field(default_factory=CorpusSettings)
    cepstra: CepstraSettings = field(default_factory=CepstraSettings)
    asm: AsmSettings = field(default_factory=AsmSettings)
    augment: bool = False
    # "none": the energy VAD and the ASM alone. "builtin": the built-in model's. "train": PyTorch.
    networks: Literal["none", "builtin", "train"] = "none"
    network: NetworkSettings = field(default_factory=NetworkSettings)
    backend: BackendSettings = field(default_factory=BackendSettings)
    systems: SystemsSettings | None = field(default_factory=SystemsSettings)


def _unknown_keys(given: Any, known: Any) -> Iterator[str]:
    if isinstance(given, Mapping) and isinstance(known, Mapping):
        for key, value in given.items():
            if key in known:
                yield from (f"{key}.{inner}" for inner in _unknown_keys(value, known[key]))
            else:
                yield str(key)


def load_recipe(source: str | Path) -> Recipe:
    """A file, or the name of a recipe that ships with the package."""
    shipped = {path.stem: path for path in sorted(SHIPPED.glob("*.yaml"))}
    path = shipped.get(str(source), Path(source))
    if not path.exists():
        raise StreamspkError(
            f"there is no recipe '{source}': give a YAML file, or one of {', '.join(shipped)}"
        )
    recipe = read_settings(path, Recipe)
    # msgspec ignores keys that a dataclass lacks, and a misspelt one would train another model.
    known = msgspec.to_builtins(recipe, enc_hook=str)
    key = next(_unknown_keys(read_settings(path, dict), known), None)
    if key:
        raise StreamspkError(f"{path}: there is no setting {key}")
    return recipe
