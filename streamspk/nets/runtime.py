"""Runs ONNX networks with onnxruntime: opens them, and carries a streaming one's state."""

import functools
import os
from pathlib import Path
from typing import Any

import numpy as np

from streamspk.arrays import Floats
from streamspk.errors import StreamspkError

# onnxruntime reads this as it loads. streamspk sends nothing anywhere.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


def open_session(network: bytes, save_simplified: Path | None = None) -> Any:
    """Opens a network on one thread.

    `save_simplified` gets the graph with constants and batch norms folded, in standard operators.
    """
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = 4
    options.enable_mem_pattern = False  # it would keep a plan for every length of input
    if save_simplified:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(save_simplified)
    try:
        return onnxruntime.InferenceSession(network, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # onnxruntime's exceptions share no base
        raise StreamspkError(
            f"not an ONNX network that can be run: {last_clause(error)}"
        ) from error


def last_clause(error: Exception) -> str:
    """What went wrong, without the codes that onnxruntime puts before it."""
    return " ".join(str(error).rpartition(" : ")[2].split())


_shared_session = functools.lru_cache(8)(open_session)


class NetStream:
    """Runs a graph of `streamspk.nets.graphs` on one stream. All streams share its session.

    The graph's further inputs are its memory, which its further outputs replace.
    """

    def __init__(self, graph: bytes) -> None:
        self._graph = graph
        session = _shared_session(graph)
        first, *memories = session.get_inputs()
        self._input = first.name
        self._memory = {given.name: np.zeros(given.shape, np.float32) for given in memories}
        self._outputs = [output.name for output in session.get_outputs()]

    def push(self, inputs: Floats) -> Floats:
        """Whole blocks of `network_input` in, and a row for each cell out."""
        given = {self._input: inputs, **self._memory}
        rows, *memory = _shared_session(self._graph).run(self._outputs, given)
        self._memory = dict(zip(self._memory, memory, strict=True))
        return rows  # type: ignore[no-any-return]
