add_executable(gpu_check main.cpp)
target_link_libraries(gpu_check PRIVATE boxcar_cases boxcar_device)
set_target_properties(gpu_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
