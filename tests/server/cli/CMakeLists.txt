boxcar_test(cli_test LABELS server LINK boxcar_cli)

add_executable(coco_metrics_probe coco_metrics_probe.cpp)
target_link_libraries(coco_metrics_probe PRIVATE boxcar_cli)
