find_package(ZLIB REQUIRED)

boxcar_library(boxcar_files USES boxcar_pipeline boxcar_tracking boxcar_video PRIVATE ZLIB::ZLIB)
