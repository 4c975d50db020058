# The CUDA backend, from its very own sources, on a GPU that the host emulates.
boxcar_cuda_library(boxcar_cuda_emulated)
get_target_property(sources boxcar_cuda_emulated SOURCES)
list(FILTER sources INCLUDE REGEX "\\.cu$")
set_source_files_properties(${sources} PROPERTIES
  LANGUAGE CXX COMPILE_OPTIONS "-Wno-unknown-pragmas;-fno-strict-aliasing")

target_sources(boxcar_cuda_emulated PRIVATE
  device_memory.cpp emulated_gpu.cpp libraries.cpp runtime.cpp streams.cpp threads.cpp
  warp_matrices.cpp)
target_include_directories(boxcar_cuda_emulated PUBLIC include)
set_target_properties(boxcar_cuda_emulated PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# Whole models spend their time here, on copies of their operands.
set_source_files_properties(warp_matrices.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")
