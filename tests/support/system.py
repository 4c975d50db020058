"""A clean Debian or Ubuntu in a folder, as debootstrap makes it. It needs root."""

import os
import shutil
from pathlib import Path

from support.command import run
from support.paths import BUILD, ROOT

APT = "DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends"


class System:
    def __init__(self, suite, root):
        clean = BUILD / "roots" / suite
        run(ROOT / "scripts/debian-root", suite, clean)
        run("cp", "-a", clean, root)
        self.root = root
        self._ccache = Path(run("ccache", "--get-config", "cache_dir").stdout.strip())
        self._ccache.mkdir(parents=True, exist_ok=True)
        # Ubuntu keeps Python's venv and FFmpeg in its component "universe".
        self.run(r"sed -i '/ubuntu/s/ main$/ main universe/' /etc/apt/sources.list")
        self.run("apt-get update -qq")

    def command(self, script, binds=()):
        """`binds` has more folders to mount, each as "FROM:TO"."""
        mounts = [f"{self._ccache}:/root/.cache/ccache", *binds]
        flags = [word for mount in mounts for word in ("--bind", mount)]
        env = ["env", "-i", "HOME=/root", "PATH=/venv/bin:/usr/local/bin:/usr/sbin:/usr/bin"]
        return [ROOT / "scripts/in-root", *flags, self.root, *env, "bash", "-ec", script]

    def run(self, script, status=0, binds=()):
        return run(*self.command(script, binds), status=status, timeout=7200).stdout

    def pip_install(self, what, venv="/venv", status=0):
        """Into a new environment. The default one is first on the PATH. Returns what pip said."""
        # As this machine's pip does, it may have to trust a company's proxy.
        trusted = os.environ.get("PIP_CERT", "/etc/ssl/certs/ca-certificates.crt")
        shutil.copy(trusted, self.root / "trusted.pem")
        self.run(f"python3 -m venv {venv}")
        return self.run(f"PIP_CERT=/trusted.pem {venv}/bin/pip install {what} 2>&1", status)
