boxcar_library(boxcar_graph RECURSE USES boxcar_tensor)
