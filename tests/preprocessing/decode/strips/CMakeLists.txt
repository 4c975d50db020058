# The tests write their files with the libraries.
pkg_check_modules(WRITERS REQUIRED IMPORTED_TARGET libjpeg libpng libtiff-4)
boxcar_test(strips_test LABELS preprocessing LINK boxcar_decode PkgConfig::WRITERS)
