"""The licence of each library, and which of them the wheel may have.

A package's copyright file covers its tools and its packaging too, which are often under the GPL
when the library is not. So a library's own licence is read from that file once, and written here.
"""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from tools import BuildError

#: GCC's runtime libraries may go with a program under any licence.
GCC_RUNTIME = "GPL-3.0-or-later WITH GCC-exception-3.1"

ALLOWED = {
    *("0BSD", "Apache-2.0", "BSD-2-Clause", "BSD-3-Clause", "BSL-1.0", "IJG", "ISC", "MIT", "Zlib"),
    *("bzip2-1.0.6", "curl", "libpng-2.0", "libtiff"),
    # These stay shared libraries, which a user can replace.
    *("LGPL-2.1-or-later", "LGPL-3.0-or-later"),
    GCC_RUNTIME,
}

#: By SPDX name, patterns for what is between "lib" and ".so" in a library's name.
LIBRARIES = {
    "0BSD": "lzma",
    "Apache-2.0": "absl_* crypto dnnl gpr grpc grpc++* hwy Lerc onnx_proto opencv_* ssl tbb",
    "BSD-2-Clause": "aom OpenCL",
    "BSD-3-Clause": "address_sorting blas lapack protobuf re2 sharpyuv upb* webp* zip zstd",
    "BSD-2-Clause AND BSD-3-Clause AND ISC AND MIT": "bsd md",
    "bzip2-1.0.6": "bz2",
    "curl": "curl",
    GCC_RUNTIME: "gfortran gomp",
    "IJG AND BSD-3-Clause AND Zlib": "jpeg",
    "LGPL-2.1-or-later": "quadmath",
    "LGPL-3.0-or-later": "de265 heif",
    "libpng-2.0": "png16",
    "libtiff": "tiff",
    "MIT": "cares deflate fmt gif GLdispatch GLX prometheus-cpp-core spdlog X11 Xau xcb Xdmcp "
    "pugixml yaml-cpp",
    "Zlib": "z",
    # Debian's libheif and libtiff bring these.
    "GPL-2.0-or-later": "jbig x265",
}

#: The libraries that are only headers, and so are inside the program, by one file of each.
HEADERS = {
    "/usr/include/boost/version.hpp": "BSL-1.0",
    "/usr/include/CLI/CLI.hpp": "BSD-3-Clause",
    "/usr/include/nlohmann/json.hpp": "MIT",
    "/usr/include/utf8cpp/utf8.h": "BSL-1.0",
}


def _licence_of(library: str) -> str | None:
    stem = library.removeprefix("lib").partition(".so")[0]
    for licence, patterns in LIBRARIES.items():
        if any(fnmatchcase(stem, pattern) for pattern in patterns.split()):
            return licence
    return None


def check(libraries: Iterable[str]) -> dict[str, str]:
    """Each library's licence. It is an error if any is unknown or not allowed."""
    licences, problems = {}, []
    for library in sorted(libraries):
        licence = _licence_of(library)
        if licence is None:
            problems.append(f"{library} has no known licence; add it to deploy/wheel/licences.py")
        elif not ALLOWED.issuperset(licence.split(" AND ")):
            problems.append(f"{library} is under {licence}; build what needs it without it")
        else:
            licences[library] = licence
    if problems:
        raise BuildError("\n  ".join(["The wheel may not have these libraries:", *problems]))
    return licences
