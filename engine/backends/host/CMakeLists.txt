boxcar_library(boxcar_host USES boxcar_backend)
# These loops are plain C++, which GCC vectorises only at this level.
target_compile_options(boxcar_host PRIVATE $<$<CONFIG:Release>:-O3>)
