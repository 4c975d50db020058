boxcar_library(boxcar_passes USES boxcar_graph)
