boxcar_library(boxcar_input USES boxcar_tensor)
