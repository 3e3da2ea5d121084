"""Prints pip constraints that pin each dependency of the given extras to its lower bound.

The base install is always included. Usage: python .ci/lowest.py [EXTRA ...]
"""

import re
import sys
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parents[1] / "pyproject.toml"
BOUNDED = re.compile(r"(?P<name>[\w.-]+)(\[.*\])?>=(?P<version>[\w.]+)")


def main(extras: list[str]) -> None:
    project = tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]
    requirements = list(project["dependencies"])
    for extra in extras:
        requirements += project["optional-dependencies"][extra]
    for requirement in requirements:
        if requirement.startswith(f"{project['name']}["):
            continue
        bounded = BOUNDED.match(requirement)
        if bounded is None:
            sys.exit(f"{PYPROJECT.name}: '{requirement}' does not begin NAME>=VERSION")
        print(f"{bounded['name']}=={bounded['version']}")


if __name__ == "__main__":
    main(sys.argv[1:])
