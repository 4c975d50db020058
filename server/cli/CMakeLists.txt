find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)

boxcar_library(boxcar_cli RECURSE
  USES boxcar_draw boxcar_grpc boxcar_http boxcar_server_quantize
  PRIVATE boxcar_proto CLI11::CLI11 CURL::libcurl)
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS "BOXCAR_VERSION=\"${PROJECT_VERSION}\"")

add_executable(boxcar main.cpp)
target_link_libraries(boxcar PRIVATE boxcar_cli)
if(TARGET boxcar_cuda)
  add_dependencies(boxcar boxcar_cuda)
endif()
set_target_properties(boxcar PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
