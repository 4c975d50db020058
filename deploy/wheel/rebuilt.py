"""The libraries that the wheel has its own builds of, because Debian's bring too much with them.

Each is Debian's source with Debian's patches, and has the same interface as Debian's build. So the
program from an ordinary build loads it unchanged.
"""

import functools
import hashlib
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import debian
from tools import HERE, BuildError, output


@dataclass(frozen=True)
class Recipe:
    development_package: str
    target: str
    #: CMake's variables, with spaces between them.
    settings: str
    #: Files of this folder that the build reads.
    inputs: tuple[str, ...] = ()


RECIPES = {
    # Decoders only. The HEIC encoder, x265, is under the GPL.
    "libheif": Recipe(
        "libheif-dev",
        "heif",
        "WITH_LIBDE265=ON WITH_AOM_DECODER=ON WITH_LIBDE265_PLUGIN=OFF WITH_AOM_DECODER_PLUGIN=OFF "
        "WITH_X265=OFF WITH_AOM_ENCODER=OFF WITH_DAV1D=OFF WITH_SvtEnc=OFF WITH_RAV1E=OFF "
        "WITH_OpenH264_DECODER=OFF ENABLE_PLUGIN_LOADING=OFF WITH_EXAMPLES=OFF WITH_GDK_PIXBUF=OFF",
    ),
    # Without JBIG, a compression for faxes, whose library is under the GPL.
    "libtiff": Recipe(
        "libtiff-dev",
        "tiff",
        "jbig=OFF cxx=OFF tiff-tools=OFF tiff-tests=OFF tiff-contrib=OFF tiff-docs=OFF",
    ),
    # HTTP and HTTPS only. Debian's needs some twenty more libraries, for LDAP, Kerberos and SSH.
    "libcurl": Recipe(
        "libcurl4-openssl-dev",
        "libcurl",
        "HTTP_ONLY=ON CURL_USE_OPENSSL=ON CURL_CA_BUNDLE=none CURL_CA_PATH=/etc/ssl/certs "
        "CURL_USE_LIBPSL=OFF CURL_USE_LIBSSH2=OFF USE_LIBIDN2=OFF USE_NGHTTP2=OFF CURL_BROTLI=OFF "
        "CURL_ZSTD=OFF BUILD_CURL_EXE=OFF ENABLE_MANUAL=OFF",
        ("curl/additions.cmake", "curl/certificates.c", "curl/certificates.h", "curl/symbols.map"),
    ),
}


@dataclass(frozen=True)
class Rebuilt:
    folder: Path
    package: debian.Package
    settings: str


def _build(name: str, recipe: Recipe, source: Path, folder: Path) -> None:
    settings = [*recipe.settings.split(), "BUILD_SHARED_LIBS=ON", "BUILD_TESTING=OFF"]
    settings += [f"CMAKE_LIBRARY_OUTPUT_DIRECTORY={folder}/lib", "CMAKE_SKIP_RPATH=ON"]
    settings += [f"CMAKE_PROJECT_INCLUDE={HERE / n}" for n in recipe.inputs if n.endswith(".cmake")]
    # These read strangers' bytes, so they get Debian's hardening flags, and its optimisation.
    hardened = {"DEB_BUILD_MAINT_OPTIONS": "hardening=+all"}
    flags = {
        kind: output("dpkg-buildflags", "--get", kind, cwd=source, **hardened).strip()
        for kind in ("CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS")
    }
    settings += [
        "CMAKE_BUILD_TYPE=None",
        f"CMAKE_C_FLAGS={flags['CPPFLAGS']} {flags['CFLAGS']} -g0",
        f"CMAKE_CXX_FLAGS={flags['CPPFLAGS']} {flags['CXXFLAGS']} -g0",
        f"CMAKE_SHARED_LINKER_FLAGS={flags['LDFLAGS']}",
    ]
    objects = folder / "objects"
    output("cmake", "-S", source, "-B", objects, "-GNinja", *(f"-D{each}" for each in settings))
    output("cmake", "--build", objects, "--target", recipe.target)
    if not any((folder / "lib").glob(f"{name}.so.*")):
        raise BuildError(f"the build of {source} left no {name}.so in {folder}/lib")


def build_all(work: Path, allow_older: bool) -> dict[str, Rebuilt]:
    """Builds each in a folder of `work`, unless an earlier run did from the same inputs."""
    sources = functools.cache(lambda: debian.Sources(work / "apt"))
    made = {}
    for name, recipe in RECIPES.items():
        wanted = debian.installed(recipe.development_package)
        inputs = [recipe.settings, wanted.version, *((HERE / n).read_text() for n in recipe.inputs)]
        folder = work / f"{name}-{hashlib.sha256(repr(inputs).encode()).hexdigest()[:12]}"
        stamp = folder / "version"
        usable = stamp.exists() and (
            allow_older or not debian.is_older(stamp.read_text(), wanted.version)
        )
        if not usable:
            print(f"Building {name} from Debian's source", file=sys.stderr)
            shutil.rmtree(folder, ignore_errors=True)
            (folder / "source").mkdir(parents=True)
            source, version = sources().unpack_newest(wanted.source, folder / "source")
            _build(name, recipe, source, folder)
            stamp.write_text(version)

        version = stamp.read_text()
        if debian.is_older(version, wanted.version):
            problem = (
                f"the newest source of {wanted.source} that could be fetched is {version}, which "
                f"lacks the fixes of the installed {wanted.version}; use a mirror that has it"
            )
            if not allow_older:
                raise BuildError(problem)
            print(f"Warning: {problem}, and remove {folder}", file=sys.stderr)
        package = debian.Package(wanted.source, version, wanted.copyright)
        made[name] = Rebuilt(folder / "lib", package, recipe.settings)
    return made
