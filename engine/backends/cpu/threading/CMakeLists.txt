boxcar_library(boxcar_threading USES boxcar_base)

# ThreadSanitizer cannot see libgomp's barriers, so under it every loop is serial. So it is
# for the fuzzers, which then need no OpenMP for clang.
if(NOT BOXCAR_SANITIZE MATCHES "thread|fuzzer")
  find_package(OpenMP REQUIRED COMPONENTS CXX)
  target_link_libraries(boxcar_threading PRIVATE OpenMP::OpenMP_CXX)
endif()
