boxcar_library(boxcar_preprocess_cuda USES boxcar_cuda_host boxcar_device)

boxcar_find_cuda(found)
if(NOT found)
  return()
endif()

file(GLOB calls CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/engine/backends/cuda/nvidia/*.cpp)
add_library(boxcar_nvidia OBJECT ${calls})
target_link_libraries(boxcar_nvidia PUBLIC boxcar_cuda_host boxcar_cudnn CUDA::cublasLt CUDA::cudart_static)

boxcar_cuda_library(boxcar_cuda)
target_link_libraries(boxcar_cuda PRIVATE boxcar_nvidia)
target_compile_options(boxcar_cuda PRIVATE $<$<COMPILE_LANGUAGE:CUDA>:${BOXCAR_NVCC_FLAGS}>)
set_target_properties(boxcar_cuda PROPERTIES
  CUDA_ARCHITECTURES "${BOXCAR_NVCC_ARCHITECTURES}"
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  # clang-tidy cannot read nvcc's flags, and sees these sources in the emulated library.
  EXPORT_COMPILE_COMMANDS OFF)
