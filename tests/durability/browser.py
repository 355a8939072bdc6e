"""Headless Chromium, driven through a pipe. It resolves no host name."""

import json
import os
import subprocess

from tests.durability.studies import wait_for

FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    *("--host-resolver-rules=MAP * ~NOTFOUND", "--remote-debugging-pipe"),
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]


class Browser:
    def __init__(self, program, profile):
        # Chromium reads commands from descriptor 3, and answers on 4.
        shell = "sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh"
        command = [*shell, program, *FLAGS, f"--user-data-dir={profile}"]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._unread, self._tab, self.requests = b"", {}, []
        target = self._call("Target.createTarget", url="about:blank")
        self._tab = self._call("Target.attachToTarget", **target, flatten=True)
        self._call("Network.enable")

    def open(self, file, width=1100):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self._call("Emulation.setDeviceMetricsOverride", **size)
        self.requests.clear()
        self._call("Page.navigate", url=file.as_uri())
        wait_for(lambda: self.value("document.readyState") == "complete")

    def value(self, script):
        return self._call("Runtime.evaluate", expression=script, returnByValue=True)["result"][
            "value"
        ]

    def each(self, selector, member="textContent.trim()"):
        return self.value(f"[...document.querySelectorAll({selector!r})].map(e => e.{member})")

    def close(self):
        # It ends when its pipe does.
        self._process.communicate(timeout=30)

    def _call(self, method, **params):
        message = {"id": 1, "method": method, "params": params, **self._tab}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while "id" not in (answer := self._next()):
            if answer["method"] == "Network.requestWillBeSent":
                self.requests.append(answer["params"]["request"]["url"])
        return answer["result"]

    def _next(self):
        while b"\0" not in self._unread:
            chunk = self._process.stdout.read1()
            assert chunk, "Chromium has ended."
            self._unread += chunk
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)
