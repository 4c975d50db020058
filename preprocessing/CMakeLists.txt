add_subdirectory(decode)
add_subdirectory(recipe)
add_subdirectory(cpu)
add_subdirectory(draw)
