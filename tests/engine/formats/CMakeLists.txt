pkg_check_modules(BOXCAR_TEST_ZIP REQUIRED IMPORTED_TARGET libzip)

boxcar_test(formats_test LABELS engine LINK boxcar_models PkgConfig::BOXCAR_TEST_ZIP)
