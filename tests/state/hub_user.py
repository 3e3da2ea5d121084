"""A user whose commands run as processes, against a local hub."""

import hashlib
import os
import subprocess
import sys

import numpy as np
import onnx

from streamspk.nets.verifier.hub import HUB
from streamspk.state.directory import State
from streamspk.store import setup
from tests import networks

PINNED = HUB["campplus"]
ADDRESS = f"/{PINNED.repository}/resolve/{PINNED.revision}/{PINNED.file}"
# The hub's own file is not at hand, so a process is told the checksum of the one that is served.
PIN = """
import dataclasses, sys
from streamspk.nets.verifier.hub import HUB
HUB["campplus"] = dataclasses.replace(HUB["campplus"], sha256="{}")
"""
TAKE_FOR_CAMPPLUS = """
from streamspk.nets.verifier import prepare
prepare._recognised = lambda _: "campplus"
"""
COMMAND = "from streamspk.cli.main import main; main()"


def stand_in():
    """A small network with as many outputs as CAM++."""
    model = onnx.load_from_string(networks.small())
    graph = model.graph
    weights = np.random.default_rng(0).normal(size=(64, 192)).astype(np.float32)
    graph.initializer.append(onnx.numpy_helper.from_array(weights, "widen"))
    graph.node.append(onnx.helper.make_node("MatMul", [graph.output[0].name, "widen"], ["wide"]))
    graph.output[0].name = "wide"
    return model.SerializeToString()


class User:
    """Someone with an empty cache and a new state, whose hub is the local one."""

    def __init__(self, home, hub):
        self.hub = hub
        self.state = home / "state"
        self.cache = home / "cache"
        self.preamble = TAKE_FOR_CAMPPLUS
        self.checksum = hashlib.sha256(hub.files[ADDRESS]).hexdigest()
        self.variables = {
            "HF_ENDPOINT": hub.url,
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_ETAG_TIMEOUT": "600",
            "HF_HUB_DOWNLOAD_TIMEOUT": "600",
        }

    def start(self, *arguments, code=COMMAND, **options):
        code = PIN.format(self.checksum) + self.preamble + code
        places = {"STREAMSPK_STATE": str(self.state), "XDG_CACHE_HOME": str(self.cache)}
        return subprocess.Popen(
            [sys.executable, "-c", code, *map(str, arguments)],
            env=os.environ | places | self.variables,
            text=True,
            **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options},
        )

    def run(self, *arguments, status=0, **options):
        """Gives stdout and stderr."""
        with self.start(*arguments, **options) as process:
            out, err = process.communicate()
        assert process.returncode == status, err
        return out, err

    def condition(self):
        with State(self.state) as state:
            if verifier := state.verifier():
                return verifier.known or "another"
            if setup.is_new(state.db):
                return "new"
            return "without" if state.lacks_verifier() else "off"
