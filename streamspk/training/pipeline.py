"""From folders of speech and a recipe to a model."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from streamspk.arrays import Floats, Samples
from streamspk.audio.files import media_files
from streamspk.audio.pieces import pieces_of
from streamspk.baselines.storage import to_extras
from streamspk.errors import StreamspkError
from streamspk.features.filterbank import BLOCK_SAMPLES
from streamspk.features.simulated_channels import ArrayBackend, at_unit_level
from streamspk.features.utterance import features_of
from streamspk.model.background import Model, load_model
from streamspk.progress import Progress
from streamspk.training.asm import train_asm
from streamspk.training.augment import BACKGROUNDS, Augmenter
from streamspk.training.backend import fit_model
from streamspk.training.corpus import Corpus
from streamspk.training.recipe import Recipe
from streamspk.training.spool import Spool
from streamspk.training.systems import fit_systems
from streamspk.units import RATE

_TAKE_SAMPLES = 32 * BLOCK_SAMPLES  # about 10 s go through each random channel
_BACKGROUND_S = 1800  # of each kind, shared among its files
_CLEAN_SHARE = 0.45
_TELEPHONE_SHARE = 0.2


def read_backgrounds(folder: Path | None) -> dict[str, list[Samples]]:
    """The start of each file in the folder's BACKGROUNDS subfolders, by kind."""
    if folder is None:
        return {}
    files = {kind: media_files(folder / kind) for kind in BACKGROUNDS if (folder / kind).is_dir()}
    if not any(files.values()):
        raise StreamspkError(
            f"{folder} has no audio in any of the subfolders {', '.join(BACKGROUNDS)}"
        )
    return {
        kind: [
            clip
            for path in paths
            for clip in _start_of(path, max(_BACKGROUND_S // len(paths), 2) * RATE)
        ]
        for kind, paths in files.items()
    }


def _start_of(path: Path, samples: int) -> list[Samples]:
    first = next(pieces_of(path, samples), None)
    return [] if first is None else [first]


def _degraded(augmenter: Augmenter | None, samples: Samples) -> Samples:
    """The samples through a random channel, or sometimes as they are."""
    if augmenter is None:
        return samples
    draw = augmenter.rng.random()
    if draw < _CLEAN_SHARE:
        return samples
    clean = at_unit_level(np.resize(samples, len(samples) + -len(samples) % BLOCK_SAMPLES))[None]
    if draw < _CLEAN_SHARE + _TELEPHONE_SHARE:
        audio = augmenter.telephone(augmenter.degrade(clean, 0.4))
    else:
        audio = augmenter.degrade(clean, 1.5)
    return np.asarray(audio[0, : len(samples)], np.float32)


def _features(corpus: Corpus, recipe: Recipe, augmenter: Augmenter | None) -> Iterator[Floats]:
    for piece in corpus:
        cuts = range(_TAKE_SAMPLES, len(piece.samples) - RATE, _TAKE_SAMPLES) if augmenter else ()
        for take in np.split(piece.samples, cuts):
            yield features_of(recipe.cepstra, _degraded(augmenter, take))


def train_model(
    speakers: Sequence[Sequence[Path]],
    recipe: Recipe,
    seed: int = 0,
    progress: Progress = lambda _: None,
    scratch: Path | None = None,
    backgrounds: Path | None = None,
    networks_from: Model | None = None,
) -> Model:
    """Trains a model on each speaker's files.

    The decoded corpus waits in `scratch`: about 200 MB an hour. `networks_from` lends its
    networks, whatever the recipe says.
    """
    if backgrounds and not recipe.augment:
        raise StreamspkError("backgrounds are mixed in only by a recipe with `augment: true`")
    rng = np.random.default_rng(seed)
    sounds = read_backgrounds(backgrounds)
    lender = networks_from or (load_model() if recipe.networks == "builtin" else None)
    segmentation_net = lender.segmentation_net if lender else None
    embedding_net = lender.embedding_net if lender else None
    trains_networks = recipe.networks == "train" and not lender
    if trains_networks:  # without PyTorch, fail before the corpus is read
        from streamspk.training.nets.train import train_networks
    augmenter = Augmenter(ArrayBackend(), sounds, rng) if recipe.augment else None
    with Corpus(scratch) as corpus:
        corpus.read(speakers, recipe.corpus, rng, progress)
        if trains_networks:
            segmentation_net, embedding_net = train_networks(
                corpus, sounds, recipe.network, seed, progress
            )
        with Spool(scratch, _features(corpus, recipe, augmenter)) as features:
            asm = train_asm(features, recipe.asm, seed, lambda line: progress(f"ASM: {line}"))
            model = fit_model(
                corpus,
                recipe.cepstra,
                asm,
                segmentation_net,
                embedding_net,
                recipe.backend,
                augmenter,
                progress,
            )
            if recipe.systems is None:
                return model
            background = fit_systems(
                corpus,
                features,
                recipe.cepstra,
                asm,
                recipe.asm,
                recipe.systems,
                seed,
                progress,
                lambda samples: _degraded(augmenter, samples),
            )
    return replace(model, extras=to_extras(background))
