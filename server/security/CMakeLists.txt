find_package(OpenSSL 3 REQUIRED GLOBAL)

boxcar_library(boxcar_security USES boxcar_server_base boxcar_formats PRIVATE OpenSSL::SSL)
