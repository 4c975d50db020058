boxcar_test(repository_test LABELS server LINK boxcar_repository)

find_package(nlohmann_json REQUIRED)
add_executable(load_probe load_probe.cpp)
target_link_libraries(load_probe PRIVATE boxcar_repository nlohmann_json::nlohmann_json)
