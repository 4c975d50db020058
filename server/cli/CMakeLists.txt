find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(ZLIB REQUIRED)

boxcar_library(boxcar_cli RECURSE
  USES boxcar_devices boxcar_grpc boxcar_http boxcar_pipeline boxcar_quantize boxcar_repository
       boxcar_draw
  PRIVATE boxcar_proto CLI11::CLI11 CURL::libcurl ZLIB::ZLIB)
set_source_files_properties(command_line.cpp PROPERTIES
  COMPILE_DEFINITIONS "BOXCAR_VERSION=\"${PROJECT_VERSION}\"")

add_executable(boxcar main.cpp)
target_link_libraries(boxcar PRIVATE boxcar_cli)
if(TARGET boxcar_cuda)
  add_dependencies(boxcar boxcar_cuda)
endif()
set_target_properties(boxcar PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
