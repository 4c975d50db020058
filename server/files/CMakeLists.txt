find_package(ZLIB REQUIRED)

boxcar_library(boxcar_files USES boxcar_pipeline PRIVATE ZLIB::ZLIB)
