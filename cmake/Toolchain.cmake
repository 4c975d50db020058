# Compiler settings for the whole tree. Nothing here depends on the machine that builds:
# vector width is chosen at run time.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
# Optimising instrumented code takes longer than running it, but see boxcar_optimize().
set(CMAKE_CXX_FLAGS_SANITIZE "-O0 -g1")

# Parity depends on where rounding happens, so a multiply and an add fuse only where the code says.
set(flags -Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies inside std::string's operator+ where there are none.
  list(APPEND flags -Wno-restrict)
endif()
if(BOXCAR_WERROR)
  list(APPEND flags -Werror)
endif()
# The CUDA backend, a shared library, has its own copy of the engine.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
list(APPEND flags -fno-semantic-interposition)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:${flags}>")

if(BOXCAR_SANITIZE)
  add_compile_options(-fsanitize=${BOXCAR_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${BOXCAR_SANITIZE})
endif()

find_program(BOXCAR_CCACHE ccache)
if(BOXCAR_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without this, ccache keeps nothing that was compiled with precompiled headers.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros ${BOXCAR_CCACHE})
endif()

find_package(Threads REQUIRED)
