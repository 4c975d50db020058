add_subdirectory(recipe)
add_subdirectory(device)
add_subdirectory(cuda)

if(NOT BOXCAR_GPU_CHECK)
  add_subdirectory(decode)
  add_subdirectory(cpu)
  add_subdirectory(draw)
endif()
