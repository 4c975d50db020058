# Included after curl's project(). It gives libcurl certificates.c, and the symbol versions of Debian's.
set(BOXCAR_ADDITIONS ${CMAKE_CURRENT_LIST_DIR})
function(boxcar_add_to_libcurl)
  target_sources(libcurl PRIVATE ${BOXCAR_ADDITIONS}/certificates.c)
  target_compile_options(libcurl PRIVATE -include ${BOXCAR_ADDITIONS}/certificates.h)
  target_link_options(libcurl PRIVATE LINKER:--version-script=${BOXCAR_ADDITIONS}/symbols.map)
endfunction()
cmake_language(DEFER CALL boxcar_add_to_libcurl)
