"""From folders of speech and a recipe to a model."""

import functools
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from streamspk.arrays import Floats, Samples
from streamspk.asm.hmm import Asm
from streamspk.audio.files import media_files
from streamspk.audio.pieces import pieces_of
from streamspk.baselines.storage import to_extras
from streamspk.errors import StreamspkError
from streamspk.features.filterbank import BLOCK_SAMPLES
from streamspk.features.simulated_channels import ArrayBackend, at_unit_level
from streamspk.features.utterance import features_of
from streamspk.model.background import Model, load_model
from streamspk.nets.embedding import EmbeddingNet
from streamspk.nets.segmentation import SegmentationNet
from streamspk.progress import Progress
from streamspk.training.asm import train_asm
from streamspk.training.augment import BACKGROUNDS, Augmenter
from streamspk.training.backend import Networks, calibration_voices, fit_calibrations, fit_models
from streamspk.training.checkpoints import Checkpoints, fingerprint
from streamspk.training.corpus import Corpus
from streamspk.training.recipe import Recipe
from streamspk.training.spool import Spool
from streamspk.training.systems import fit_systems
from streamspk.units import RATE

if TYPE_CHECKING:
    from streamspk.training.nets.train import NetworkTrainer

_TAKE_SAMPLES = 32 * BLOCK_SAMPLES  # about 10 s go through each random channel
_BACKGROUND_S = 3 * 3600  # of each kind, shared among its files
_CLEAN_SHARE = 0.45
_TELEPHONE_SHARE = 0.2


class _Acoustics(NamedTuple):
    asm: Asm
    extras: dict[str, NDArray[Any]]  # the baselines' models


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


class Training:
    """The stages of one training, on a corpus that it reads into `corpus`.

    With a folder of `checkpoints`, each stage is kept there, and is not made again.
    """

    def __init__(
        self,
        corpus: Corpus,
        speakers: Sequence[Sequence[Path]],
        recipe: Recipe,
        seed: int,
        progress: Progress,
        backgrounds: Path | None,
        checkpoints: Path | None,
    ) -> None:
        if backgrounds and not recipe.augment:
            raise StreamspkError("backgrounds are mixed in only by a recipe with `augment: true`")
        self._corpus = corpus
        self._recipe = recipe
        self._seed = seed
        self._progress = progress
        self._sounds = read_backgrounds(backgrounds)
        files = [*speakers, media_files(backgrounds) if backgrounds else ()]
        inputs = (list(map(fingerprint, files)), recipe.corpus, seed)
        self._checkpoints = Checkpoints(checkpoints, inputs)
        corpus.read(speakers, recipe.corpus, np.random.default_rng(seed), progress)

    def networks(self, held_out: Collection[int], studios: Mapping[int, str]) -> Networks:
        """Trains the nets. The twin does without the `held_out` speakers."""
        settings = self._recipe.network

        @functools.cache
        def trainer() -> "NetworkTrainer":
            from streamspk.training.nets.train import NetworkTrainer

            self._progress("preparing the speech for the networks")
            return NetworkTrainer(self._corpus, studios, self._sounds, settings, self._seed)

        def segmentation(file: Path | None) -> SegmentationNet:
            return trainer().segmentation_net(file, self._telling("segmentation net"))

        def embedding(file: Path | None) -> list[EmbeddingNet]:
            return trainer().embedding_nets([(), held_out], file, self._telling("embedding net"))

        stage = self._checkpoints.stage
        inputs = (settings, sorted(studios.items()))
        return Networks(
            stage("segmentation", SegmentationNet, inputs, segmentation),
            *stage("embedding", list[EmbeddingNet], (inputs, sorted(held_out)), embedding),
        )

    def models(self, networks: Networks, held_out: Collection[int]) -> tuple[Model, Model]:
        """The model, and its twin that has not met the `held_out` pieces. Neither is calibrated."""
        recipe = self._recipe
        inputs = (recipe.cepstra, recipe.asm, recipe.augment, recipe.systems)
        acoustics = self._checkpoints.stage("asm", _Acoustics, inputs, lambda _: self._acoustics())

        def fit(_: Path | None) -> list[Model]:
            given = (recipe.cepstra, acoustics.asm, networks, recipe.backend)
            return fit_models(self._corpus, held_out, *given, self._augmenter(1), self._progress)

        model, twin = self._checkpoints.stage(
            "backend", list[Model], (inputs, networks, recipe.backend, sorted(held_out)), fit
        )
        return replace(model, extras=acoustics.extras), twin

    def _acoustics(self) -> _Acoustics:
        recipe = self._recipe
        augmenter = self._augmenter(0)
        with Spool(self._corpus.scratch, _features(self._corpus, recipe, augmenter)) as features:
            asm = train_asm(features, recipe.asm, self._seed, self._telling("ASM"))
            if recipe.systems is None:
                return _Acoustics(asm, {})
            background = fit_systems(
                self._corpus,
                features,
                recipe.cepstra,
                asm,
                recipe.asm,
                recipe.systems,
                self._seed,
                self._progress,
                lambda samples: _degraded(augmenter, samples),
            )
        return _Acoustics(asm, to_extras(background))

    def _augmenter(self, stage: int) -> Augmenter | None:
        """Each stage has random numbers of its own, so that a resumed training is the same."""
        rng = np.random.default_rng((self._seed, stage))
        return Augmenter(ArrayBackend(), self._sounds, rng) if self._recipe.augment else None

    def _telling(self, stage: str) -> Progress:
        return lambda line: self._progress(f"{stage}: {line}")


def train_model(
    speakers: Sequence[Sequence[Path]],
    recipe: Recipe,
    seed: int = 0,
    progress: Progress = lambda _: None,
    scratch: Path | None = None,
    backgrounds: Path | None = None,
    networks_from: Model | None = None,
    checkpoints: Path | None = None,
) -> Model:
    """Trains a model on each speaker's files, and calibrates it on some of them.

    The decoded corpus waits in `scratch`: about 200 MB an hour. `networks_from` lends its
    networks, whatever the recipe says.
    """
    lender = networks_from or (load_model() if recipe.networks == "builtin" else None)
    trains_networks = recipe.networks == "train" and not lender
    if trains_networks:
        import torch  # noqa: F401  # without it, fail before the corpus is read
    with Corpus(scratch) as corpus:
        training = Training(corpus, speakers, recipe, seed, progress, backgrounds, checkpoints)
        voices = [] if recipe.backend.scales else calibration_voices(corpus)
        held_out = {piece for voice in voices for piece in voice}
        networks = Networks(None, None, None)
        if lender:
            networks = Networks(lender.segmentation_net, lender.embedding_net, lender.embedding_net)
        elif trains_networks:
            networks = training.networks(corpus.speakers_within(held_out), {})
        model, twin = training.models(networks, held_out)
        calibrations = recipe.backend.scales or fit_calibrations(twin, corpus, voices, progress)
    return replace(model, calibrations=calibrations)
