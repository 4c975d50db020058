boxcar_library(boxcar_models RECURSE USES boxcar_runtime)
