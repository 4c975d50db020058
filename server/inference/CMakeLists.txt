boxcar_library(boxcar_inference
  USES boxcar_cameras boxcar_metrics boxcar_repository boxcar_security
  PUBLIC boxcar_inference_proto)
