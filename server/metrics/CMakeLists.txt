# pkg-config, because the CMake package also wants the web server of the parts that are not used.
pkg_check_modules(PROMETHEUS REQUIRED IMPORTED_TARGET GLOBAL prometheus-cpp-core)

boxcar_library(boxcar_metrics USES boxcar_cameras boxcar_pipeline PRIVATE PkgConfig::PROMETHEUS)
