# boxcar_library(NAME [RECURSE] [HEADERS_IN folder...] [USES boxcar_library...]
#                [PUBLIC library...] [PRIVATE library...])
#
# Makes the current folder a static library. Its files may include only their own folder and
# what USES reaches; the build checks that. With RECURSE, subfolders belong to it too, and with
# HEADERS_IN, the headers of some.
function(boxcar_library name)
  cmake_parse_arguments(arg "RECURSE" "" "HEADERS_IN;USES;PUBLIC;PRIVATE" ${ARGN})
  if(arg_RECURSE)
    file(GLOB_RECURSE files CONFIGURE_DEPENDS *.cpp *.h)
  else()
    file(GLOB files CONFIGURE_DEPENDS *.cpp *.h)
  endif()

  foreach(folder IN LISTS arg_HEADERS_IN)
    file(GLOB headers CONFIGURE_DEPENDS ${folder}/*.h)
    list(APPEND files ${headers})
  endforeach()

  set(visible "")
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    list(APPEND visible ${folder})
  endforeach()
  foreach(used IN LISTS arg_USES)
    get_target_property(folders ${used} BOXCAR_VISIBLE)
    list(APPEND visible ${folders})
  endforeach()
  list(REMOVE_DUPLICATES visible)

  set(stamp ${CMAKE_CURRENT_BINARY_DIR}/${name}.includes)
  add_custom_command(
    OUTPUT ${stamp}
    COMMAND ${CMAKE_COMMAND} "-DFILES=${files}" "-DVISIBLE=${visible}" -DSTAMP=${stamp}
            -P ${PROJECT_SOURCE_DIR}/cmake/CheckIncludes.cmake
    DEPENDS ${files}
    COMMENT "Checking the includes of ${name}"
    VERBATIM)

  list(FILTER files EXCLUDE REGEX "/main\\.cpp$")
  add_library(${name} STATIC ${files} ${stamp})
  set_target_properties(${name} PROPERTIES BOXCAR_VISIBLE "${visible}" LINKER_LANGUAGE CXX)
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name} PUBLIC ${arg_USES} ${arg_PUBLIC} PRIVATE ${arg_PRIVATE})
  boxcar_precompile(${name} library)
endfunction()

# boxcar_optimize(TARGET...)
#
# Under the sanitizers, only these are optimised: the ones whose loops the tests spend their time in.
function(boxcar_optimize)
  foreach(target IN LISTS ARGN)
    if(BOXCAR_SANITIZE AND TARGET ${target})
      target_compile_options(${target} PRIVATE -O1 -fno-omit-frame-pointer)
    endif()
  endforeach()
endfunction()

# boxcar_test(NAME LABELS label... LINK library...)
#
# One GoogleTest program from the current folder's *_test.cpp files. Each label has a target,
# LABEL_tests, that builds just the programs which `ctest -L LABEL` runs.
function(boxcar_test name)
  cmake_parse_arguments(arg "" "" "LABELS;LINK" ${ARGN})
  file(GLOB files CONFIGURE_DEPENDS *_test.cpp)
  add_executable(${name} ${files})
  target_compile_options(${name} PRIVATE -O0)  # It halves their time to build.
  target_link_libraries(${name} PRIVATE ${arg_LINK} GTest::gmock GTest::gtest_main)
  boxcar_precompile(${name} test)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES LABELS "${arg_LABELS}")
  foreach(label IN LISTS arg_LABELS)
    if(NOT TARGET ${label}_tests)
      add_custom_target(${label}_tests)
    endif()
    add_dependencies(${label}_tests ${name})
  endforeach()
endfunction()

# boxcar_embed(TARGET FILE...)
#
# Builds text files into TARGET, behind `std::string_view boxcar::embedded_file(std::string_view)`.
function(boxcar_embed target)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.cpp)
  add_custom_command(
    OUTPUT ${source}
    COMMAND ${CMAKE_COMMAND} "-DFILES=${ARGN}" -DSOURCE=${source}
            -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    DEPENDS ${ARGN} ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Embedding the files of ${target}"
    VERBATIM)
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES COMPILE_OPTIONS -Wno-overlength-strings)
endfunction()
