find_package(CURL REQUIRED)

boxcar_library(boxcar_repository USES boxcar_formats boxcar_pipeline PRIVATE CURL::libcurl)
