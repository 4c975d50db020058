add_executable(gpu_check main.cpp)
target_link_libraries(gpu_check PRIVATE boxcar_cases boxcar_cpu boxcar_device)
set_target_properties(gpu_check PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_custom_target(gpu_kit DEPENDS boxcar gpu_check boxcar_cuda_emulated $<TARGET_NAME_IF_EXISTS:boxcar_cuda>)
