cmake_minimum_required(VERSION 3.25)
project(boxcar VERSION 0.1.0 LANGUAGES C CXX)

option(BOXCAR_TESTS "Build the tests and the benchmarks" OFF)
option(BOXCAR_WERROR "Treat compiler warnings as errors" OFF)
set(BOXCAR_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

include(cmake/Toolchain.cmake)
include(cmake/Precompiled.cmake)
include(cmake/Targets.cmake)
include(cmake/Highway.cmake)
include(cmake/Cuda.cmake)
find_package(PkgConfig REQUIRED)

add_subdirectory(engine)
add_subdirectory(preprocessing)
add_subdirectory(proto)
add_subdirectory(server)
include(cmake/Install.cmake)

if(BOXCAR_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()
boxcar_optimize(boxcar_cpu boxcar_cuda_emulated boxcar_host boxcar_preprocess_cpu boxcar_reference
                boxcar_simd boxcar_tensor)
