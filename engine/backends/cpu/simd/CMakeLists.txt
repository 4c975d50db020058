boxcar_library(boxcar_simd USES boxcar_graph)
boxcar_use_highway(boxcar_simd)
if(BOXCAR_SANITIZE MATCHES "fuzzer")
  # With those two, clang takes minutes over each file of unrolled loops.
  target_compile_options(boxcar_simd PRIVATE -fno-sanitize=undefined,fuzzer-no-link)
endif()
