find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
# Through pkg-config, because libzip's own CMake package also demands its command-line tools.
pkg_check_modules(BOXCAR_FORMATS REQUIRED IMPORTED_TARGET libdeflate libzip protobuf yaml-cpp)
# Only the schema. ONNX's CMake package would bring its checker and shape inference too.
find_library(BOXCAR_ONNX_PROTO onnx_proto REQUIRED)

boxcar_library(boxcar_formats RECURSE
  USES boxcar_host boxcar_threading
  PRIVATE nlohmann_json::nlohmann_json OpenSSL::Crypto ${BOXCAR_ONNX_PROTO}
          PkgConfig::BOXCAR_FORMATS)
target_compile_definitions(boxcar_formats PRIVATE ONNX_ML=1 ONNX_NAMESPACE=onnx)
