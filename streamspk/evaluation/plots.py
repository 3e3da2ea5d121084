"""The detection error tradeoff (DET) plot."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import scipy.special
from matplotlib.figure import Figure

from streamspk.atomic import replacing
from streamspk.baselines.names import ZNORM
from streamspk.evaluation.rates import Errors, Rates

_TICKS_PERCENT = np.array([0.1, 0.5, 1, 2, 5, 10, 20, 40])


def _deviates(rates: Rates) -> Rates:
    """Rates on a DET plot's axes, which are in standard normal deviates."""
    return np.asarray(scipy.special.ndtri(np.clip(rates, 1e-6, 1 - 1e-6)))


def save_det(panels: Mapping[str, Mapping[str, Errors]], path: Path) -> None:
    """Draws a titled panel for each set of systems. One keeps its colour, dashed with Z-norm."""
    figure = Figure(figsize=(4.2 * len(panels) + 1.8, 4.4), layout="constrained")
    ticks = _deviates(_TICKS_PERCENT / 100)
    labels = [f"{tick:g}" for tick in _TICKS_PERCENT]
    limits = tuple(_deviates(np.array([0.0005, 0.5])))
    colours: dict[str, str] = {}
    all_axes = figure.subplots(1, len(panels), squeeze=False)[0]
    for axes, (title, systems) in zip(all_axes, panels.items(), strict=True):
        for name, errors in systems.items():
            next_colour = f"C{len(colours)}" if len(colours) < 10 else "k"
            colour = colours.setdefault(name.removesuffix(ZNORM), next_colour)
            style = "--" if name.endswith(ZNORM) else "-"
            curve = _deviates(errors.false_alarms), _deviates(errors.misses)
            axes.plot(*curve, style, color=colour, linewidth=1.2, label=name)
        axes.set(
            title=title,
            xlabel="false alarms, %",
            ylabel="misses, %",
            xlim=limits,
            ylim=limits,
            aspect=1,
        )
        axes.set_xticks(ticks, labels)
        axes.set_yticks(ticks, labels)
        axes.grid(alpha=0.3)
    figure.legend(
        *figure.axes[0].get_legend_handles_labels(),
        loc="outside right center",
        fontsize=8,
        frameon=False,
    )
    with replacing(path) as draft:
        figure.savefig(draft, dpi=100)
