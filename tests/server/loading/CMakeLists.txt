boxcar_test(loading_test LABELS server LINK boxcar_loading)

find_package(nlohmann_json REQUIRED)
add_executable(load_probe load_probe.cpp)
target_link_libraries(load_probe PRIVATE boxcar_loading nlohmann_json::nlohmann_json)
