find_package(benchmark REQUIRED)

add_executable(kernels kernels.cpp peak.cpp)
target_link_libraries(kernels PRIVATE boxcar_cpu boxcar_runtime benchmark::benchmark)
boxcar_use_highway(kernels)

add_executable(tracker_updates tracker_updates.cpp)
target_link_libraries(tracker_updates PRIVATE boxcar_tracking benchmark::benchmark)
