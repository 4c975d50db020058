# Parsing the standard library and GoogleMock anew for each file is a fifth of a build.
set(BOXCAR_STANDARD_HEADERS
  <algorithm> <array> <chrono> <cmath> <filesystem> <functional> <map> <memory> <mutex> <optional>
  <span> <sstream> <string> <string_view> <variant> <vector>)

# boxcar_precompile(TARGET KIND)
#
# Gives TARGET the precompiled headers of a KIND, `library` or `test`. GCC passes over them in
# silence where a file's flags differ, and clang-tidy reads the sources without them.
function(boxcar_precompile target kind)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    return()
  endif()
  set(headers boxcar_${kind}_headers)
  if(NOT TARGET ${headers})
    set(source ${PROJECT_BINARY_DIR}/${headers}.cpp)
    file(CONFIGURE OUTPUT ${source} CONTENT "")
    add_library(${headers} OBJECT ${source})
    target_precompile_headers(${headers} PRIVATE ${BOXCAR_STANDARD_HEADERS})
    if(kind STREQUAL "test")
      target_precompile_headers(${headers} PRIVATE <gmock/gmock.h>)
      target_compile_options(${headers} PRIVATE -O0)
      target_link_libraries(${headers} PRIVATE GTest::gmock)
    endif()
  endif()
  target_precompile_headers(${target} REUSE_FROM ${headers})
  set_target_properties(${target} PROPERTIES PCH_WARN_INVALID OFF)
  target_compile_options(${target} PRIVATE -fPIC -fpch-preprocess)
endfunction()
