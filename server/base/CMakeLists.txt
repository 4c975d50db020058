find_package(nlohmann_json REQUIRED)
find_package(spdlog REQUIRED)

boxcar_library(boxcar_server_base
  USES boxcar_batching
  PUBLIC nlohmann_json::nlohmann_json
  PRIVATE spdlog::spdlog)
