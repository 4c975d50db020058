# boxcar_use_highway(TARGET): compiles the target's Highway code once for each of AVX-512, AVX2
# and SSSE3, which is the oldest x86 that the binary runs on. On Arm it is compiled once, for NEON.
function(boxcar_use_highway target)
  pkg_check_modules(HWY REQUIRED IMPORTED_TARGET libhwy)
  target_link_libraries(${target} PRIVATE PkgConfig::HWY)
  if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
    target_compile_options(${target} PRIVATE -mssse3)
    target_compile_definitions(${target} PRIVATE
      "HWY_DISABLED_TARGETS=(~(HWY_AVX3|HWY_AVX2|HWY_SSSE3))")
  else()
    # The kernels' tiles are arrays of vectors, which SVE's cannot be.
    target_compile_definitions(${target} PRIVATE HWY_COMPILE_ONLY_STATIC)
  endif()
endfunction()
