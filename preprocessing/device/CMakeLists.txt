boxcar_library(boxcar_device USES boxcar_backend boxcar_recipe PRIVATE ${CMAKE_DL_LIBS})
target_compile_definitions(boxcar_device PRIVATE "BOXCAR_VERSION=\"${PROJECT_VERSION}\"")
