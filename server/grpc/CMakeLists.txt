find_library(BOXCAR_GRPC_REFLECTION grpc++_reflection HINTS ${GRPC_LIBRARY_DIRS} REQUIRED)

boxcar_library(boxcar_grpc
  USES boxcar_inference boxcar_listener
  PRIVATE boxcar_proto boxcar_health_proto ${BOXCAR_GRPC_REFLECTION})
