"""The verifier: its features, its checks, its 8-bit form and its download."""

import hashlib
import pickle

import huggingface_hub
import kaldi_native_fbank
import numpy as np
import onnx
import pytest
import soundfile

from streamspk import bundled
from streamspk.errors import StreamspkError
from streamspk.features.filterbank import HOP_SAMPLES, WINDOW_SAMPLES, band_powers_of
from streamspk.nets.verifier.cache import read_network
from streamspk.nets.verifier.hub import HUB, HubFile
from streamspk.nets.verifier.int8_campplus import rewritten
from streamspk.nets.verifier.network import KNOWN_KEY, SPEECH_BAND_POWER, Verifier
from streamspk.nets.verifier.prepare import prepare
from tests import networks
from tests.hub import Hub


@pytest.fixture(autouse=True)
def any_speed_up(monkeypatch):
    """Keeps `prepare` from choosing by the clock, which a loaded machine would sway."""
    monkeypatch.setattr("streamspk.nets.verifier.prepare.MIN_SPEED_UP", 0)


@pytest.fixture(scope="module")
def speech():
    return soundfile.read(bundled.CONVERSATION, dtype="float32")[0]


@pytest.fixture(scope="module")
def powers(speech):
    return band_powers_of(speech)


@pytest.mark.parametrize(("name", "full_scale"), [("x", 1), ("feats", 32768)])
def test_features_are_kaldis_in_each_convention(speech, name, full_scale):
    clip = speech[:48_000].copy()
    clip[20_000:28_000] *= 1e-3  # down to where the floor of the log tells the conventions apart
    own = band_powers_of(clip)[2:]
    options = kaldi_native_fbank.FbankOptions()
    options.frame_opts.dither = 0
    options.mel_opts.num_bins = 80
    kaldi = kaldi_native_fbank.OnlineFbank(options)
    level = full_scale * np.sqrt(SPEECH_BAND_POWER / own.mean())
    kaldi.accept_waveform(16_000, (clip[3 * HOP_SAMPLES - WINDOW_SAMPLES :] * level).tolist())
    expected = np.array([kaldi.get_frame(i) for i in range(kaldi.num_frames_ready)])
    np.testing.assert_allclose(
        Verifier(networks.small(name)).features(own)[0], expected - expected.mean(0), atol=0.02
    )


def test_metadata_outranks_the_inputs_name():
    assert Verifier(networks.small("x", framework="wespeaker")).convention == "wespeaker"


@pytest.mark.parametrize("decibels", [-70, -20, 20])
def test_level_does_not_change_an_embedding(powers, decibels):
    verifier = Verifier(networks.small())
    scaled = verifier.embed(powers[:300] * np.float32(10 ** (decibels / 10)))
    np.testing.assert_allclose(scaled, verifier.embed(powers[:300]), atol=1e-4)


@pytest.mark.parametrize("frames", [0, 1, 31, 200])
def test_short_or_silent_input_gives_a_unit_vector(powers, frames):
    verifier = Verifier(networks.small())
    for clip in (powers[100 : 100 + frames], np.zeros((frames, 80), np.float32)):
        assert np.linalg.norm(verifier.embed(clip)) == pytest.approx(1)


def test_a_verifier_travels_to_a_worker(powers):
    verifier = Verifier(networks.small())
    copy = pickle.loads(pickle.dumps(verifier))
    assert (copy.id, copy.dim) == (verifier.id, 64)
    assert np.array_equal(copy.embed(powers[:200]), verifier.embed(powers[:200]))


@pytest.mark.parametrize(
    ("network", "cause"),
    [
        (b"", "not an ONNX network"),
        (b"version https://git-lfs.github.com/spec/v1\n", "not an ONNX network"),
        (networks.small()[:5000], "not an ONNX network"),
        (networks.small(shape=("N", 200, 80)), "any number of frames"),
        (networks.small(sample_rate="8000"), "8000 Hz"),
        (networks.small(framework="nemo"), "'nemo'"),
        (networks.framewise(), "not one embedding"),
        (networks.constant(), "does not tell"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unfit_file_is_refused_with_its_cause(network, cause):
    with pytest.raises(StreamspkError, match=f"^model.onnx: [^\n]*{cause}[^\n]*$"):
        prepare(network, "model.onnx")


def test_a_file_cannot_declare_itself_known():
    assert prepare(networks.small(**{KNOWN_KEY: "campplus"})).verifier.known is None


@pytest.mark.parametrize(("min_agreement", "is_8_bit"), [(0.98, True), (1.1, False)])
def test_8_bits_are_kept_only_if_they_agree(monkeypatch, powers, min_agreement, is_8_bit):
    monkeypatch.setattr("streamspk.nets.verifier.prepare.MIN_AGREEMENT", min_agreement)
    given = Verifier(networks.small("feats"))
    kept = prepare(given.network).verifier
    assert (b"QLinearConv" in kept.network) == is_8_bit
    assert kept.convention == "wespeaker"
    assert kept.embed(powers[900:1200]) @ given.embed(powers[900:1200]) > 0.98


def test_the_campplus_rewrite_computes_the_same_at_any_length(powers):
    given = Verifier(networks.little_campplus())
    calibration = [given.features(powers[at : at + 250]) for at in range(0, 5000, 500)]
    fast = Verifier(
        rewritten(onnx.load_from_string(given.network), calibration).SerializeToString()
    )
    clips = [powers[800 : 800 + frames] for frames in (32, 199, 200, 201, 333, 900)]
    expected, found = (
        np.array([verifier.embed(clip) for clip in clips]) for verifier in (given, fast)
    )
    # Random weights give all clips a like direction, so the error is set against their differences.
    assert np.abs(found - expected).mean() < 0.25 * np.abs(expected - expected.mean(0)).mean()
    assert rewritten(onnx.load_from_string(networks.small()), calibration) is None


def test_campplus_is_recognised_and_keeps_its_output_in_8_bits(campplus, powers):
    given = Verifier(campplus.read_bytes())
    kept = prepare(given.network).verifier
    assert (given.known, kept.known, kept.dim) == (None, "campplus", 192)
    assert b"int8/QLinearConv" in kept.network
    for frames in (100, 333, 600):
        assert (
            kept.embed(powers[780 : 780 + frames]) @ given.embed(powers[780 : 780 + frames]) > 0.97
        )


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """The files of a local server that answers as Hugging Face does, and its requests."""
    network = networks.small()
    file = HubFile("maker/models", "small.onnx", "a" * 40, hashlib.sha256(network).hexdigest())
    with Hub({f"/maker/models/resolve/{file.revision}/small.onnx": network}) as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("HF_HUB_OFFLINE")
        # The library reads the variable once, as it is imported, and keeps its HTTP client.
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        huggingface_hub.close_session()
        monkeypatch.setenv("HF_TOKEN", "hf_made_up_for_this_test")
        monkeypatch.setitem(HUB, "small", file)
        yield server.files, server.requests
        huggingface_hub.close_session()


def test_a_short_name_downloads_the_pinned_revision_and_sends_no_token(hub):
    served, requests = hub
    assert [read_network("small")] == list(served.values())
    assert set(requests) == {(*served, None)}


def test_a_download_with_another_checksum_is_refused(hub):
    served, _ = hub
    served.update(dict.fromkeys(served, networks.small(seed=1)))
    with pytest.raises(StreamspkError, match="wrong checksum"):
        read_network("small")


def test_a_failed_download_is_one_line(hub):
    hub[0].clear()
    with pytest.raises(
        StreamspkError, match=r"^could not download small.onnx[^\n]*404[^\n]*give its path$"
    ):
        read_network("small")


def test_a_name_that_is_no_file_lists_the_short_names():
    with pytest.raises(StreamspkError, match=r"cam\+\+ is neither a file nor .*\(campplus\)"):
        read_network("cam++")
