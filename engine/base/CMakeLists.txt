# Distributions differ on its folder, and on the name of its CMake target.
find_path(BOXCAR_UTFCPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp REQUIRED)

boxcar_library(boxcar_base PUBLIC Threads::Threads)
target_include_directories(boxcar_base SYSTEM PRIVATE ${BOXCAR_UTFCPP_INCLUDE_DIR})
