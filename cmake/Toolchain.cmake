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
set(CMAKE_CXX_FLAGS_SANITIZE "-O1 -g1 -fno-omit-frame-pointer")

# Parity depends on where rounding happens, so a multiply and an add fuse only where the code says.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # GCC 12 reports overlapping copies inside std::string's operator+ where there are none.
  add_compile_options(-Wno-restrict)
endif()
if(BOXCAR_WERROR)
  add_compile_options(-Werror)
endif()

if(BOXCAR_SANITIZE)
  add_compile_options(-fsanitize=${BOXCAR_SANITIZE} -fno-sanitize-recover=all)
  add_link_options(-fsanitize=${BOXCAR_SANITIZE})
endif()

find_program(BOXCAR_CCACHE ccache)
if(BOXCAR_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${BOXCAR_CCACHE})
endif()

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
