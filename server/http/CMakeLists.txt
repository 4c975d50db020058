find_package(CURL REQUIRED)

boxcar_library(boxcar_http USES boxcar_inference boxcar_listener PRIVATE CURL::libcurl OpenSSL::SSL)
boxcar_embed(boxcar_http openapi.yaml page/index.html page/page.css page/page.js page/calls.js
  page/details.js page/boxes.js page/cameras.js)
