"""Reads the manual's code blocks, and runs them as a reader would."""

import contextlib
import io
import os
import re
import subprocess
import sys
from typing import NamedTuple

from support.command import run
from support.paths import BOXCAR, ROOT
from support.server import free_ports, running

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
SERVE = re.compile(r"(\w+=\S+ +)*boxcar serve\b")


class Block(NamedTuple):
    line: int
    language: str
    text: str
    before: str  # The prose since the block before it.

    @property
    def runs(self):
        excused = re.search(r"<!-- not run: \S.* -->\s*\Z", self.before)
        return self.language in ("sh", "python") and not excused


def blocks(page):
    found, end = [], 0
    for fence in FENCE.finditer(page):
        text = re.sub(f"(?m)^{fence[1]}", "", fence[3])
        line = page.count("\n", 0, fence.start()) + 1
        found.append(Block(line, fence[2], text, page[end : fence.start()]))
        end = fence.end()
    return found


def commands(script):
    """A shell block's commands. Bash says where one of several lines ends."""
    pending = ""
    for line in script.splitlines(keepends=True):
        pending += line
        parsed = subprocess.run(["bash", "-n"], input=pending, text=True, capture_output=True)
        if not parsed.stderr and not line.endswith("\\\n"):
            if pending.strip() and not pending.lstrip().startswith("#"):
                yield pending.strip()
            pending = ""
    assert not pending, f"this command does not end: {pending}"


def json_keys(text):
    return set(re.findall(r'"(\w+)" *:', text))


def assert_same_keys(shown, outputs):
    """One of the outputs, or one line of it, has the keys that the page shows.

    It may have more where the page has "..." in place of a key.
    """
    wanted = json_keys(shown)
    shortened = re.search(r"(\.\.\.|…)\s*(}|,\s*\")", shown)
    candidates = [part for output in outputs for part in (output, *output.splitlines())]
    real = [json_keys(part) for part in candidates]
    assert any(keys >= wanted if shortened else keys == wanted for keys in real), (
        f"the page shows the keys {sorted(wanted)}, but the output has "
        f"{[sorted(json_keys(output)) for output in outputs]}"
    )


def assert_harmless(text):
    """A block that a test runs installs nothing, and names no other machine."""
    text = re.sub(r"(--cors-origin|Origin:)[ =]\S+|(^| )#.*", "", text, flags=re.MULTILINE)
    named = re.findall(r"://(?:[^/@\s]*@)?([\w.-]+)|\b(\d+(?:\.\d+){3}|\w+\.[\w.]+(?=:\d))", text)
    others = set(map("".join, named)) - {"localhost", "127.0.0.1"}
    others |= set(re.findall(r"\bpip install|^(?:sudo|apt|make|docker|helm|kubectl)\b", text, re.M))
    assert not others, f"this has {sorted(others)}, so mark it <!-- not run: REASON -->"


class Reader(contextlib.ExitStack):
    """Follows one page in the current folder, with free ports in place of 8000 and 8001.

    A `boxcar serve` runs until the next one, or the page's end. Python blocks share their names.
    """

    def __init__(self, monkeypatch, scratch):
        super().__init__()
        self._ports = dict(zip(("8000", "8001"), map(str, free_ports(2)), strict=True))
        self._names = {"__name__": "__main__"}
        self._server = None
        # Otherwise curl succeeds whatever the server answers.
        (scratch / ".curlrc").write_text("fail\nshow-error\n")
        (scratch / "boxcar").symlink_to(BOXCAR)
        variables = {
            "PATH": os.pathsep.join(
                [str(scratch), os.path.dirname(sys.executable), os.environ["PATH"]]
            ),
            "PYTHONPATH": str(ROOT / "python"),
            "CURL_HOME": str(scratch),
            "no_proxy": "localhost,127.0.0.1",
            "BOXCAR_HTTP_PORT": self._ports["8000"],
            "BOXCAR_GRPC_PORT": self._ports["8001"],
        }
        for name, value in variables.items():
            monkeypatch.setenv(name, value)

    def follow(self, page):
        outputs = []
        for block in blocks(page):
            if re.search(r"^#", block.before, re.MULTILINE):
                outputs = []
            try:
                if block.runs:
                    outputs = self._run(block)
                    continue
                if block.language == "json" and self._is_output(block, outputs):
                    assert_same_keys(block.text, [*outputs, self._log()])
                outputs = []
            except Exception as error:
                raise AssertionError(f"line {block.line}:\n{block.text}\n{error!r}") from error

    @staticmethod
    def _is_output(block, outputs):
        """It comes straight after a command, or later in the section of one that printed JSON."""
        return outputs and (not block.before.strip() or any(map(json_keys, outputs)))

    def _log(self):
        return self._server.log() if self._server else ""

    def _run(self, block):
        text = re.sub(r"(?<![\w.])800[01]\b", lambda port: self._ports[port[0]], block.text)
        text = text.replace("0.0.0.0", "127.0.0.1")
        assert_harmless(text)
        if block.language == "sh":
            return [self._shell(command) for command in commands(text)]
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(compile(text, f"<line {block.line}>", "exec"), self._names)
        return [printed.getvalue()]

    def _shell(self, command):
        if SERVE.match(command):
            self.close()
            foreground = re.sub(r" &(?= *(#|$))", "", command)
            self._server = self.enter_context(running("bash", "-c", f"exec env {foreground}"))
            return ""
        # `head` makes the command before it fail, by closing its output.
        cut_short = "| head" in command
        strict = [] if cut_short else ["-o", "pipefail"]
        options = {"timeout": 600, "stdin": subprocess.DEVNULL}
        result = run("bash", "-eu", *strict, "-c", command, **options)
        assert result.stdout or not cut_short, f"it printed nothing: {result.stderr}"
        return result.stdout
