"""Drives a stock headless Firefox by its own protocol, Marionette, which needs no driver program and no package."""

import json
import os
import shutil
import socket
import subprocess
import time
from contextlib import contextmanager

import pytest

PATIENCE_SECONDS = 120
PREFERENCES = {
    # Firefox then picks a free port, and writes it into the profile.
    "marionette.port": 0,
    "network.dns.disabled": True,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "app.normandy.enabled": False,
    "app.update.auto": False,
    "datareporting.healthreport.uploadEnabled": False,
    "datareporting.policy.dataSubmissionEnabled": False,
    "toolkit.telemetry.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "browser.newtabpage.enabled": False,
    "browser.startup.page": 0,
    "dom.ipc.processPrelaunch.enabled": False,
    "webgl.disabled": True,
}


class Firefox:
    """A session. Each message is its length, a colon, and JSON."""

    def __init__(self, stream):
        self._stream = stream
        self._receive()
        self.ask("NewSession", capabilities={})
        self.ask("SetTimeouts", script=1000 * PATIENCE_SECONDS)

    def ask(self, command, **parameters):
        message = json.dumps([0, 0, f"WebDriver:{command}", parameters]).encode()
        self._stream.write(b"%d:%s" % (len(message), message))
        self._stream.flush()
        *_, error, answer = self._receive()
        assert not error
        return answer

    def evaluate(self, function):
        """What a JavaScript function returns, or promises."""
        return self.ask("ExecuteScript", script=f"return (\n{function}\n)()", args=[])["value"]

    def _receive(self):
        digits = b""
        while (byte := self._stream.read(1)).isdigit():
            digits += byte
        assert byte == b":", "Firefox hung up"
        return json.loads(self._stream.read(int(digits)))


@contextmanager
def firefox(folder):
    """Skips the test where there is no Firefox. All that it writes goes into `folder`."""
    if not (program := shutil.which("firefox-esr") or shutil.which("firefox")):
        pytest.skip("Firefox is not on PATH")
    profile = folder / "profile"
    profile.mkdir()
    lines = (f"user_pref({json.dumps(name)}, {json.dumps(value)});\n" for name, value in PREFERENCES.items())
    (profile / "user.js").write_text("".join(lines))
    command = [program, "--headless", "--marionette", "--no-remote", "--profile", profile]
    environment = os.environ | {"HOME": str(folder), "MOZ_CRASHREPORTER_DISABLE": "1"}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            address = "127.0.0.1", _port(profile / "MarionetteActivePort", process)
            with (
                socket.create_connection(address, PATIENCE_SECONDS) as connection,
                connection.makefile("rwb") as stream,
            ):
                yield Firefox(stream)
        finally:
            process.kill()


def _port(file, process):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (file.exists() and file.read_text().strip()):
        assert process.poll() is None, "Firefox ended"
        assert time.monotonic() < deadline, "Firefox did not start"
        time.sleep(0.05)
    return int(file.read_text())
