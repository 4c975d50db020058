find_package(CURL REQUIRED)

boxcar_library(boxcar_loading USES boxcar_devices boxcar_pipeline PRIVATE CURL::libcurl)
