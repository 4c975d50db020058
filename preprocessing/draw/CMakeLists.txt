# Debian keeps OpenCV's CMake and pkg-config files in libopencv-dev, which brings every module.
find_path(OPENCV_INCLUDE_DIR opencv2/imgproc.hpp PATH_SUFFIXES opencv4 REQUIRED)
find_library(OPENCV_CORE opencv_core REQUIRED)
find_library(OPENCV_IMGPROC opencv_imgproc REQUIRED)
pkg_check_modules(ENCODERS REQUIRED IMPORTED_TARGET libjpeg libpng)

boxcar_library(boxcar_draw
  USES boxcar_decode boxcar_models
  PRIVATE PkgConfig::ENCODERS ${OPENCV_IMGPROC} ${OPENCV_CORE})
target_include_directories(boxcar_draw SYSTEM PRIVATE ${OPENCV_INCLUDE_DIR})
