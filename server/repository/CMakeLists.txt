find_package(CURL REQUIRED)

boxcar_library(boxcar_repository USES boxcar_formats PRIVATE CURL::libcurl)
