"""`capture` through the real PortAudio and ALSA, on virtual devices."""

import ctypes.util
import os
import shutil
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest
import soxr

from streamspk import bundled
from streamspk.audio.devices import Device
from streamspk.audio.media import read_audio
from streamspk.service.client.backlog import Backlog
from streamspk.service.client.following import follow_device
from streamspk.service.protocol.hole import Hole
from streamspk.service.subscriber import status
from streamspk.units import RATE
from tools.bench.crash import check_turns
from tools.bench.rig import PATIENCE_S, STREAMSPK, wait_until

pytestmark = pytest.mark.skipif(
    not ctypes.util.find_library("portaudio"), reason="PortAudio is not installed"
)


def alsa(folder, definitions):
    """An environment in which ALSA knows these devices."""
    (folder / ".asoundrc").write_text(definitions)
    return os.environ | {"HOME": str(folder), "PULSE_SERVER": f"unix:{folder}/server"}


@contextmanager
def capturing(rig, stream, environment, *options):
    """Runs `capture`, and ends it with Ctrl-C."""
    command = [*STREAMSPK, "capture", "--stream", stream, "--state", rig.state, *options]
    with subprocess.Popen(command, env=environment) as process:
        try:
            yield process
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()


def heard_s(rig, stream):
    return next(
        (report.audio_s for report in status(rig.address).streams if report.stream == stream), 0
    )


def test_a_channel_of_a_card_that_refuses_16_khz_is_named(rig, process, tmp_path):
    voices = np.stack(
        [read_audio(path)[: 12 * RATE] for path in (bundled.ADA, bundled.BEN)], axis=1
    )
    voices = np.pad(voices, ((0, 2 * RATE), (0, 0)))  # ALSA repeats the file's end for ever
    (soxr.resample(voices, RATE, 48_000) * 30_000).astype("<i2").tofile(tmp_path / "air.raw")
    environment = alsa(
        tmp_path,
        f"""
        pcm.studio_card {{
            type plug
            slave {{
                rate 48000 channels 2 format S16_LE
                pcm {{
                    type file file /dev/null infile "{tmp_path}/air.raw" format raw
                    slave.pcm {{ type null }}
                }}
            }}
        }}""",
    )
    assert "studio_card" in process("devices", env=environment).stdout
    options = ["--device", "nope", "--stream", "card", "--state", rig.state]
    unknown = process("capture", *options, env=environment, status=1)
    assert len(unknown.stderr.splitlines()) == 1
    assert rig.events("card") == []
    with capturing(rig, "card", environment, "--device", "Studio", "--channel", "2"):
        wait_until(lambda: heard_s(rig, "card") > 14)
    run = rig.events("card")
    check_turns(run)
    turns = [event for event in run if event.type == "turn" and event.start < 11]
    assert {turn.speaker for turn in turns} == {"Ben"}
    assert all(turn.start_time for turn in turns)
    assert (run[0].source, run[-1].reason) == ("studio_card", "stopped")


@contextmanager
def sound_server(folder):
    """A PulseAudio of our own, whose null sink keeps real time."""
    modules = [
        "module-null-sink",
        f"module-native-protocol-unix socket={folder}/server auth-anonymous=1",
    ]
    command = [
        "pulseaudio",
        "-n",
        "--exit-idle-time=-1",
        "--use-pid-file=no",
        "--realtime=no",
        "--high-priority=no",
    ]
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "XDG_RUNTIME_DIR": str(folder)}
    environment |= dict.fromkeys(
        ("DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"), f"unix:path={folder}/no-bus"
    )
    with subprocess.Popen(
        [*command, *(f"--load={module}" for module in modules)], env=environment
    ) as server:
        try:
            wait_until((folder / "server").exists)
            yield server
        finally:
            server.send_signal(signal.SIGCONT)
            server.terminate()


@pytest.mark.skipif(not shutil.which("pulseaudio"), reason="PulseAudio is not installed")
def test_a_device_that_hangs_is_given_up_and_opened_again(tmp_path, monkeypatch, caplog):
    """A sound server that is suspended leaves PortAudio's read waiting, with no error."""
    for name, value in alsa(tmp_path, "pcm.mixer { type pulse device null.monitor }").items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("streamspk.audio.recorder.DEADLINE_S", 3)
    backlog = Backlog(limit_s=300, live=True)
    position = 0

    def is_next_a_hole():
        nonlocal position
        item = backlog.take(position, 0.1)
        position += len(item) if isinstance(item, np.ndarray) else 0
        return isinstance(item, Hole) and item.reason == "source_lost"

    with sound_server(tmp_path) as server, ThreadPoolExecutor() as pool:
        follower = pool.submit(follow_device, backlog, Device(0, "mixer", 2, 44_100, False), None)
        try:
            wait_until(lambda: follower.done() or backlog.take(0, 0.1) is not None)
            server.send_signal(signal.SIGSTOP)
            wait_until(lambda: follower.done() or "has given no audio" in caplog.text)
            server.send_signal(signal.SIGCONT)
            wait_until(lambda: follower.done() or is_next_a_hole())
            assert not follower.done()
        finally:
            backlog.stop()


@pytest.mark.skipif(not shutil.which("pulseaudio"), reason="PulseAudio is not installed")
def test_a_device_that_goes_and_returns_leaves_a_gap_in_one_run(rig, tmp_path):
    environment = alsa(tmp_path, "pcm.mixer { type pulse device null.monitor }")

    def gaps():
        return [event for event in rig.events("mixer") if event.type == "gap"]

    with ExitStack() as first_server:
        first_server.enter_context(sound_server(tmp_path))
        with capturing(rig, "mixer", environment, "--device", "mixer"):
            wait_until(lambda: heard_s(rig, "mixer") > 0.3)
            first_server.close()
            time.sleep(1)  # the length of the outage; nothing is being waited for
            with sound_server(tmp_path):
                (gap,) = wait_until(gaps)
                wait_until(lambda: heard_s(rig, "mixer") > gap.end + 0.3)
    assert gap.reason == "source_lost"
    assert len({event.run for event in rig.events("mixer")}) == 1
