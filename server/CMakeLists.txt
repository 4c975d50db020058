add_subdirectory(repository)
add_subdirectory(pipeline)
add_subdirectory(cli)
