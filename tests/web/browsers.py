"""Real browsers, and a way to hear what they play."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from scipy.signal import correlate

from streamspk.units import RATE
from tests.service.test_capture import sound_server
from tools.bench.rig import PATIENCE_S, wait_until

expect.set_options(timeout=60_000)

# Gives the first 0.25 s of sound that the page's player puts out after this is called.
_LISTEN = """() => {
  if (!window.tap) {
    const context = new AudioContext({ sampleRate: 16000 });
    window.tap = context.createScriptProcessor(16384, 1, 1);
    context.createMediaElementSource(document.querySelector("audio")).connect(tap);
    tap.connect(context.destination);
  }
  window.heard = [];
  tap.onaudioprocess = ({ inputBuffer }) => {
    for (const value of inputBuffer.getChannelData(0))
      if ((heard.length || value) && heard.length < 4000) heard.push(value);
  };
}"""


def until(page, expression):
    """Waits for a JavaScript expression to be true, and gives its value."""
    return wait_until(lambda: page.evaluate(f"() => {expression}"), 60)


def heard_at(page, act, source):
    """The second of `source` from which the page sounds, once `act` has started its player."""
    page.evaluate(_LISTEN)
    act()
    heard = np.array(until(page, "heard.length == 4000 && heard"), np.float32)
    page.evaluate("() => document.querySelector('audio').pause()")
    energy = np.cumsum(np.r_[0, source.astype(np.float64) ** 2])
    norms = np.sqrt(energy[len(heard) :] - energy[: -len(heard)] + 1e-6) * np.linalg.norm(heard)
    likeness = correlate(source, heard, "valid") / norms
    assert likeness.max() > 0.4, "what was played is not in the source"
    return likeness.argmax() / RATE


@contextmanager
def chromium():
    # The same engine without its windows takes half the time.
    if not (path := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        arguments = ["--autoplay-policy=no-user-gesture-required"]
        arguments += ["--allow-file-access-from-files"]  # or a page on disk cannot hear itself
        browser = playwright.chromium.launch(executable_path=path, args=arguments)
        yield browser
        browser.close()


@contextmanager
def watched_page(browser, origin, **options):
    """A page that may raise no error, open no dialog, and fetch nothing from elsewhere."""
    page = browser.new_page(**options)
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog))
    page.on("console", lambda line: "Content Security" in line.text and faults.append(line.text))
    page.on("request", lambda it: it.url.startswith((origin, "data:")) or faults.append(it))
    yield page
    page.close()
    assert faults == []


class Firefox:
    """Firefox through Marionette, with the few methods of Playwright's page that tests use."""

    def __init__(self, port):
        self._socket = socket.create_connection(("127.0.0.1", port), PATIENCE_S)
        self._file = self._socket.makefile("rb")
        self.keyboard = self
        self._read()
        self.ask("WebDriver:NewSession")

    def _read(self):
        length = b"".join(iter(lambda: self._file.read(1) or b":", b":"))
        return json.loads(self._file.read(int(length)))

    def ask(self, command, **parameters):
        body = json.dumps([0, 0, command, parameters]).encode()
        self._socket.sendall(b"%d:%s" % (len(body), body))
        _, _, error, result = self._read()
        assert error is None, error
        return result.get("value") if isinstance(result, dict) else result

    def close(self):
        self.ask("Marionette:Quit")
        self._file.close()
        self._socket.close()

    def goto(self, url):
        self.ask("WebDriver:Navigate", url=url)

    def evaluate(self, function):
        return self.ask("WebDriver:ExecuteScript", script=f"return ({function})()", args=[])

    def click(self, selector):
        (element,) = self.ask(
            "WebDriver:FindElement", using="css selector", value=selector
        ).values()
        self.ask("WebDriver:ElementClick", id=element)

    def type(self, text):
        """Types into whatever has the focus."""
        keys = text.replace("\n", "\ue006")
        presses = [{"type": kind, "value": key} for key in keys for kind in ("keyDown", "keyUp")]
        self.ask(
            "WebDriver:PerformActions", actions=[{"type": "key", "id": "", "actions": presses}]
        )


@contextmanager
def firefox(folder):
    """Firefox with a sound server of its own, without which it would play nothing."""
    path = shutil.which("firefox-esr") or shutil.which("firefox")
    if not (path and shutil.which("pulseaudio")):
        pytest.skip("Firefox or PulseAudio is not installed")
    settings = {"marionette.port": 0, "media.autoplay.default": 0, "fission.autostart": False}
    settings |= {"dom.ipc.processPrelaunch.enabled": False, "network.dns.disabled": True}
    settings |= {"security.fileuri.strict_origin_policy": False}  # as for Chromium
    lines = (f'user_pref("{key}", {json.dumps(value)});\n' for key, value in settings.items())
    (folder / "user.js").write_text("".join(lines))
    command = [path, "--headless", "--marionette", "--no-remote", "--profile", folder]
    environment = os.environ | {"HOME": str(folder), "PULSE_SERVER": f"unix:{folder}/server"}
    port = folder / "MarionetteActivePort"
    with ExitStack() as stack:
        stack.enter_context(sound_server(folder))
        process = stack.enter_context(subprocess.Popen(command, env=environment))
        stack.callback(process.kill)
        page = Firefox(int(wait_until(lambda: port.exists() and port.read_text())))
        yield page
        page.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(10)
