add_subdirectory(simd)

# Not oneDNN's own CMake package, which on Debian asks for OpenCL's development files.
find_path(DNNL_INCLUDE_DIR oneapi/dnnl/dnnl.hpp REQUIRED)
find_library(DNNL_LIBRARY dnnl REQUIRED)

boxcar_library(boxcar_cpu
  USES boxcar_reference boxcar_simd boxcar_threading
  PRIVATE ${DNNL_LIBRARY})
target_include_directories(boxcar_cpu SYSTEM PRIVATE ${DNNL_INCLUDE_DIR})
