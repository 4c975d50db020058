find_package(spdlog REQUIRED)

boxcar_library(boxcar_server_base USES boxcar_batching PRIVATE spdlog::spdlog)
