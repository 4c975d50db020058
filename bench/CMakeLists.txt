find_package(benchmark REQUIRED)
find_package(GTest REQUIRED)

add_executable(kernels kernels.cpp peak.cpp)
target_link_libraries(kernels PRIVATE boxcar_cpu boxcar_runtime benchmark::benchmark GTest::gtest)
boxcar_use_highway(kernels)
