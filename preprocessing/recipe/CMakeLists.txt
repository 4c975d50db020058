boxcar_library(boxcar_recipe USES boxcar_input)
