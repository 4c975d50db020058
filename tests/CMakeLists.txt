find_package(GTest REQUIRED)

# Tests mirror the source tree: each folder with a CMakeLists.txt holds one program.
file(GLOB_RECURSE lists CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CMakeLists.txt)
list(REMOVE_ITEM lists CMakeLists.txt)
foreach(list IN LISTS lists)
  cmake_path(GET list PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()

# Two types of one name link without a word, and then share their inline functions. With every
# header in one file, the compiler refuses them.
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/engine/*.h
     ${PROJECT_SOURCE_DIR}/preprocessing/*.h ${PROJECT_SOURCE_DIR}/server/*.h)
list(FILTER headers EXCLUDE REGEX "-inl\\.h$|/nvidia/")
list(TRANSFORM headers REPLACE "(.+)" "#include \"\\1\"\n")
string(JOIN "" includes ${headers})
file(CONFIGURE OUTPUT every_header.cpp CONTENT "${includes}")
add_library(every_header OBJECT ${CMAKE_CURRENT_BINARY_DIR}/every_header.cpp)
target_link_libraries(every_header PRIVATE boxcar_cli boxcar_proto)
target_compile_definitions(every_header PRIVATE ONNX_ML=1 ONNX_NAMESPACE=onnx)
