set(BOXCAR_CUDA AUTO CACHE STRING "Build the CUDA backend: ON, OFF, or AUTO for where it can be")
set(BOXCAR_CUDA_ARCHITECTURES all CACHE STRING
  "all for sm_75 to the newest with PTX, native, or a list such as 80;90")
set(BOXCAR_PYTHON python3 CACHE STRING "A Python among whose packages to look for cuDNN")

# Sets BOXCAR_CUDNN_INCLUDE and BOXCAR_CUDNN_LIBRARY. A wheel has the library by its full name only.
function(boxcar_find_cudnn toolkit)
  execute_process(
    COMMAND ${BOXCAR_PYTHON} -c "import nvidia.cudnn as c; print(*c.__path__, sep=';')"
    OUTPUT_VARIABLE wheels OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  set(roots ${CUDNN_ROOT} $ENV{CUDNN_ROOT})
  find_library(BOXCAR_CUDNN_LIBRARY libcudnn.so.9 HINTS ${roots} ${toolkit} PATHS ${wheels}
    PATH_SUFFIXES lib lib64)
  find_path(BOXCAR_CUDNN_INCLUDE cudnn_graph.h HINTS ${roots} ${toolkit} PATHS ${wheels}
    PATH_SUFFIXES include include/${CMAKE_LIBRARY_ARCHITECTURE})
endfunction()

# Each toolkit refuses compilers that are newer than itself, which enable_language() would make fatal.
function(boxcar_nvcc_works result)
  execute_process(
    COMMAND ${CUDAToolkit_NVCC_EXECUTABLE} -ccbin ${CMAKE_CUDA_HOST_COMPILER} -std=c++20 -x cu -c
            /dev/null -o ${CMAKE_CURRENT_BINARY_DIR}/trial.o
    RESULT_VARIABLE status OUTPUT_QUIET ERROR_QUIET)
  string(COMPARE EQUAL "${status}" 0 works)
  set(${result} ${works} PARENT_SCOPE)
endfunction()

# A major version's code runs on its later minor ones, and the newest's PTX on what is yet to come.
function(boxcar_all_architectures result)
  execute_process(COMMAND ${CMAKE_CUDA_COMPILER} --list-gpu-code OUTPUT_VARIABLE codes)
  string(REGEX MATCHALL "([89]|[1-9][0-9])0\n" majors "${codes}")
  list(TRANSFORM majors STRIP)
  list(SORT majors COMPARE NATURAL)
  list(POP_BACK majors newest)
  list(TRANSFORM majors APPEND -real)
  set(${result} 75-real ${majors} ${newest} PARENT_SCOPE)
endfunction()

# Sets `found`. If it is true, the CUDA language is on, and there are the targets CUDA::* and
# boxcar_cudnn, BOXCAR_NVCC_FLAGS and BOXCAR_NVCC_ARCHITECTURES.
macro(boxcar_find_cuda found)
  set(${found} FALSE)
  if(NOT BOXCAR_CUDA STREQUAL "OFF" AND NOT BOXCAR_SANITIZE)
    find_package(CUDAToolkit 12 QUIET GLOBAL)
    if(CUDAToolkit_FOUND)
      boxcar_find_cudnn(${CUDAToolkit_BIN_DIR}/..)
    endif()
    if(NOT CUDAToolkit_FOUND OR NOT TARGET CUDA::cublasLt)
      set(missing "the CUDA Toolkit 12 or later, with cuBLAS; name its folder in CUDAToolkit_ROOT")
    elseif(NOT BOXCAR_CUDNN_LIBRARY OR NOT BOXCAR_CUDNN_INCLUDE)
      set(missing "cuDNN 9; install it or PyTorch, or name its folder in CUDNN_ROOT")
    else()
      set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER} CACHE FILEPATH "")
      boxcar_nvcc_works(${found})
      set(missing "a compiler that this nvcc accepts; name one in CMAKE_CUDA_HOST_COMPILER")
    endif()
    if(NOT ${found} AND BOXCAR_CUDA STREQUAL "ON")
      message(FATAL_ERROR "The CUDA backend needs ${missing}")
    elseif(NOT ${found})
      message(STATUS "No CUDA backend: it needs ${missing}")
    endif()
  endif()

  if(${found})
    set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE} CACHE FILEPATH "")
    set(CMAKE_CUDA_ARCHITECTURES 75)  # For CMake's own trial.
    enable_language(CUDA)
    # CMake before 3.25.2 does not know that nvcc has C++20.
    set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)
    set(CMAKE_CUDA_FLAGS_RELEASE ${CMAKE_CXX_FLAGS_RELEASE})
    set(CMAKE_CUDA_COMPILER_LAUNCHER ${CMAKE_CXX_COMPILER_LAUNCHER})

    set(BOXCAR_NVCC_ARCHITECTURES ${BOXCAR_CUDA_ARCHITECTURES})
    if(BOXCAR_CUDA_ARCHITECTURES STREQUAL "all")
      boxcar_all_architectures(BOXCAR_NVCC_ARCHITECTURES)
    endif()
    # As on the CPU, a multiply and an add fuse only where the code says.
    set(BOXCAR_NVCC_FLAGS --expt-relaxed-constexpr --fmad=false)
    if(BOXCAR_WERROR)
      list(APPEND BOXCAR_NVCC_FLAGS --Werror=all-warnings)
    endif()

    add_library(boxcar_cudnn SHARED IMPORTED GLOBAL)
    set_target_properties(boxcar_cudnn PROPERTIES
      IMPORTED_LOCATION ${BOXCAR_CUDNN_LIBRARY} INTERFACE_INCLUDE_DIRECTORIES ${BOXCAR_CUDNN_INCLUDE})
    message(STATUS "CUDA ${CUDAToolkit_VERSION} for ${BOXCAR_NVCC_ARCHITECTURES}, with ${BOXCAR_CUDNN_LIBRARY}")
  endif()
endmacro()

# boxcar_cuda_library(NAME)
#
# The backend as a library for `boxcar` to load, less cuDNN's and cuBLASLt's side of the seam. The
# tests make a second from the same sources.
function(boxcar_cuda_library name)
  set(cuda ${PROJECT_SOURCE_DIR}/engine/backends/cuda)
  set(preprocessing ${PROJECT_SOURCE_DIR}/preprocessing/cuda)
  file(GLOB sources CONFIGURE_DEPENDS
    ${cuda}/kernels/*.cu ${cuda}/runtime/*.cpp ${preprocessing}/*.cu ${preprocessing}/main.cpp)
  add_library(${name} SHARED ${sources})
  target_compile_definitions(${name} PRIVATE "BOXCAR_VERSION=\"${PROJECT_VERSION}\"")
  target_link_libraries(${name} PRIVATE boxcar_preprocess_cuda)
  target_link_options(${name} PRIVATE LINKER:--exclude-libs,ALL)
  if(NOT BOXCAR_SANITIZE)
    target_link_options(${name} PRIVATE LINKER:--no-undefined)
  endif()
endfunction()
