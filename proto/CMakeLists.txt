# pkg-config, because gRPC's CMake package insists on the plugins of every language.
pkg_check_modules(GRPC REQUIRED IMPORTED_TARGET GLOBAL grpc++ protobuf)
find_program(BOXCAR_PROTOC protoc REQUIRED)
find_program(BOXCAR_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

# boxcar_proto(NAME FILE [STUBS])
#
# A library of the messages of FILE.proto, in "FILE.pb.h". STUBS adds a client's "FILE.grpc.pb.h".
function(boxcar_proto name file)
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  set(generated ${file}.pb.h ${file}.pb.cc)
  if(ARGN STREQUAL STUBS)
    list(APPEND generated ${file}.grpc.pb.h ${file}.grpc.pb.cc)
    set(stubs --grpc_out=${out} --plugin=protoc-gen-grpc=${BOXCAR_GRPC_PLUGIN})
  endif()
  list(TRANSFORM generated PREPEND ${out}/)
  add_custom_command(
    OUTPUT ${generated}
    COMMAND ${BOXCAR_PROTOC} -I ${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${out} ${stubs}
            ${CMAKE_CURRENT_SOURCE_DIR}/${file}.proto
    DEPENDS ${file}.proto
    COMMENT "Generating C++ from ${file}.proto"
    VERBATIM)

  add_library(${name} STATIC ${generated})
  # One translation unit reads gRPC's headers once. Warnings in generated code are not ours to fix.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ON EXPORT_COMPILE_COMMANDS OFF)
  target_compile_options(${name} PRIVATE -w)
  target_include_directories(${name} SYSTEM PUBLIC ${out})
  target_link_libraries(${name} PUBLIC PkgConfig::GRPC)
endfunction()

boxcar_proto(boxcar_proto boxcar/v1/detector STUBS)
boxcar_proto(boxcar_health_proto grpc/health/v1/health)
boxcar_proto(boxcar_reflection_proto grpc/reflection/v1/reflection)
boxcar_proto(boxcar_old_reflection_proto grpc/reflection/v1alpha/reflection)
boxcar_proto(boxcar_inference_proto inference/inference)
