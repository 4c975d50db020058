find_package(Boost 1.74 CONFIG REQUIRED GLOBAL)

boxcar_library(boxcar_listener USES boxcar_base PUBLIC Boost::headers)
