boxcar_test(tracking_test LABELS server LINK boxcar_tracking)

add_executable(track_probe track_probe.cpp)
target_link_libraries(track_probe PRIVATE boxcar_tracking)
