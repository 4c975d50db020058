"""Which Debian package a file came from, and that package's source."""

import contextlib
import re
from dataclasses import dataclass
from pathlib import Path

from tools import BuildError, output

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
COMMON_LICENCES = Path("/usr/share/common-licenses")


@dataclass(frozen=True)
class Package:
    source: str
    version: str
    copyright: Path

    def common_licences(self) -> list[Path]:
        """The full texts that its copyright file only points to."""
        text = self.copyright.read_text(errors="replace")
        names = re.findall(r"common-licenses/([\w.-]*\w)", text)
        return [COMMON_LICENCES / name for name in names if (COMMON_LICENCES / name).is_file()]


def installed(name: str) -> Package:
    fields = "${source:Package} ${source:Version}\n"
    source, version = output("dpkg-query", "--show", "--showformat", fields, name).split()[:2]
    return Package(source, version, Path("/usr/share/doc", name.partition(":")[0], "copyright"))


def owner_of(file: Path) -> Package:
    real = str(file.resolve())
    # Some packages still list their files under /lib, which is now a link to /usr/lib.
    for path in real, real.removeprefix("/usr"):
        with contextlib.suppress(BuildError):
            return installed(output("dpkg-query", "--search", path).partition(": ")[0])
    raise BuildError(
        f"{real} belongs to no Debian package, so its licence and its source are unknown; "
        "build Boxcar with Debian's own libraries"
    )


class Sources:
    """The source packages of this system's Debian archives. It changes none of apt's own files."""

    def __init__(self, folder: Path) -> None:
        line = f"deb-src [signed-by={KEYRING}] $(REPO_URI) $(RELEASE) main"
        lines = output("apt-get", "indextargets", "--format", line, "Origin: Debian").splitlines()
        if not lines:
            raise BuildError("apt lists no Debian archive; on Debian, run `apt-get update` first")
        for name in "lists/partial", "parts":
            (folder / name).mkdir(parents=True, exist_ok=True)
        (folder / "sources.list").write_text("\n".join(sorted(set(lines))) + "\n")
        settings = {
            "Dir::State::Lists": folder / "lists",
            "Dir::Cache": folder,
            "Dir::Etc::SourceList": folder / "sources.list",
            "Dir::Etc::SourceParts": folder / "parts",
        }
        self._options = [f"--option={key}={value}" for key, value in settings.items()]
        output("apt-get", *self._options, "update")

    def unpack_newest(self, source: str, folder: Path) -> tuple[Path, str]:
        """Unpacks the newest version that can be fetched, with Debian's patches.

        Returns its folder and its version.
        """
        table = output("apt-cache", *self._options, "madison", source).splitlines()
        rows = [[cell.strip() for cell in row.split("|")] for row in table]
        versions = [row[1] for row in rows if row[2].endswith("Sources")]
        problem = BuildError(f"Debian's archives list no source package {source}")
        while versions:
            version = next(v for v in versions if not any(is_older(v, w) for w in versions))
            versions.remove(version)
            try:
                output("apt-get", *self._options, "source", f"{source}={version}", cwd=folder)
            except BuildError as error:
                problem = error
            else:
                return next(folder.glob("*/debian")).parent, version
        raise problem


def is_older(version: str, other: str) -> bool:
    try:
        output("dpkg", "--compare-versions", version, "lt", other)
    except BuildError:
        return False
    return True
