#pragma once

/// Marks arithmetic that the CUDA kernels share with the host, so that both round alike.
#ifdef __CUDACC__
#define BOXCAR_ANYWHERE __host__ __device__
#else
#define BOXCAR_ANYWHERE
#endif
