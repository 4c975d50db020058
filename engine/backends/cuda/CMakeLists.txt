# The part that needs no CUDA header. boxcar_cuda_library() adds the rest.
boxcar_library(boxcar_cuda_host HEADERS_IN kernels runtime USES boxcar_reference)
