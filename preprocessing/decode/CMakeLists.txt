pkg_check_modules(CODECS REQUIRED IMPORTED_TARGET
  libjpeg libpng libwebp libwebpdemux libtiff-4 libheif zlib)
find_package(GIF REQUIRED)

boxcar_library(boxcar_decode RECURSE
  USES boxcar_device boxcar_threading
  PRIVATE PkgConfig::CODECS GIF::GIF)
