add_subdirectory(repository)
add_subdirectory(pipeline)
add_subdirectory(listener)
add_subdirectory(metrics)
add_subdirectory(grpc)
add_subdirectory(http)
add_subdirectory(cli)

# Asio has fences, which GCC warns that ThreadSanitizer does not follow.
if(BOXCAR_SANITIZE MATCHES "thread" AND CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  foreach(target boxcar_listener boxcar_http boxcar_cli)
    target_compile_options(${target} PRIVATE -Wno-tsan)
  endforeach()
endif()
