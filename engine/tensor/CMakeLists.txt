boxcar_library(boxcar_tensor USES boxcar_base)
