find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
# Through pkg-config, because libzip's own CMake package also demands its command-line tools.
pkg_check_modules(BOXCAR_FORMATS REQUIRED IMPORTED_TARGET libdeflate libzip yaml-cpp)

boxcar_library(boxcar_formats RECURSE
  USES boxcar_models boxcar_threading
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto PkgConfig::BOXCAR_FORMATS)
