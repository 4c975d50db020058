boxcar_library(boxcar_base PUBLIC Threads::Threads)
