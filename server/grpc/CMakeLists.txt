find_library(BOXCAR_GRPC_REFLECTION grpc++_reflection HINTS ${GRPC_LIBRARY_DIRS} REQUIRED)

boxcar_library(boxcar_grpc
  USES boxcar_listener boxcar_metrics boxcar_pipeline
  PRIVATE boxcar_proto boxcar_health_proto ${BOXCAR_GRPC_REFLECTION})
