find_package(nlohmann_json REQUIRED)
find_package(pugixml REQUIRED)

boxcar_library(boxcar_evaluation
  USES boxcar_models
  PRIVATE nlohmann_json::nlohmann_json pugixml::pugixml)
