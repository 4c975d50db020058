boxcar_test(backends_test LABELS engine LINK boxcar_cpu)

add_executable(roi_align_probe roi_align_probe.cpp)
target_link_libraries(roi_align_probe PRIVATE boxcar_cpu)
