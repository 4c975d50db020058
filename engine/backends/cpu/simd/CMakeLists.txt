boxcar_library(boxcar_simd USES boxcar_graph)
boxcar_use_highway(boxcar_simd)
