"""`send` of pipes and files with several channels, and to a host with no IPv4 address."""

import signal
import subprocess

import numpy as np
import pytest
import soundfile
import soxr
import zmq

from streamspk.service.client.link import Link
from streamspk.service.client.sender import send
from streamspk.service.protocol import wire
from streamspk.service.protocol.addresses import Address
from streamspk.units import RATE
from tools.bench.rig import PATIENCE_S, STREAMSPK, wait_until


def speakers(rig, stream):
    return {event.speaker for event in rig.events(stream) if event.type in ("identity", "turn")}


def test_raw_pcm_on_a_pipe_is_heard_and_ctrl_c_ends_it_quietly(rig, voices):
    """The pipe stays open, so the thread that reads it still holds a resampler at exit."""
    pcm = (soxr.resample(voices["Ben"][: 8 * RATE], RATE, 48_000) * 30_000).astype("<i2")
    command = [*STREAMSPK, "send", "-", "--raw", "s16le,48000,2", "--stream", "raw"]
    pipes = {"stdin": subprocess.PIPE, "stderr": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([*command, "--state", rig.state], **pipes) as process:
        try:
            process.stdin.write(np.repeat(pcm, 2).tobytes())
            wait_until(lambda: "Ben" in speakers(rig, "raw"))
            process.send_signal(signal.SIGINT)
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()
        (said,) = process.stderr.read().splitlines()
    assert b"of audio stored" in said


def test_raw_pcm_on_a_pipe_gets_a_hint(rig, process, voices):
    pcm = (voices["Ben"][: 8 * RATE] * 30_000).astype("<i2").tobytes()
    arguments = ("send", "-", "--stream", "hint", "--state", rig.state)
    assert b"--raw s16le" in process(*arguments, input=pcm, text=False, status=1).stderr
    assert rig.events("hint") == []


def test_a_file_of_two_programmes_sends_the_first_and_says_so(rig, voices, tmp_path, caplog):
    both = np.stack([voices[name][RATE : 12 * RATE] for name in ("Ada", "Ben")], axis=1)
    soundfile.write(tmp_path / "a.wav", both, RATE)
    send(rig.address, "programmes", tmp_path / "a.wav")
    assert speakers(rig, "programmes") - {None} == {"Ada"}
    assert "left out channel 2" in caplog.text


def ipv6_only_name():
    """A name in the hosts file for ::1 alone. If it has none, the address, spelled as names are."""
    with open("/etc/hosts", encoding="utf-8") as hosts:  # noqa: PTH123
        entries = [line.partition("#")[0].split() for line in hosts]
    others = {name for entry in entries if entry[:1] != ["::1"] for name in entry}
    names = [name for entry in entries if entry[:1] == ["::1"] for name in entry[1:]]
    return next((name for name in names if name not in others), "::1")


def test_a_host_name_with_only_an_ipv6_address_is_reached():
    name = ipv6_only_name()
    with zmq.Context.instance().socket(zmq.ROUTER) as listener:
        listener.linger = 0
        listener.ipv6 = True
        try:
            port = listener.bind_to_random_port("tcp://[::1]", max_tries=3)
        except zmq.ZMQBaseError:
            pytest.skip("there is no IPv6 loopback")
        with Link(Address(f"tcp://{name}:{port}")) as link:
            link.send(wire.Ping("a"))
            assert listener.poll(1000 * PATIENCE_S)
