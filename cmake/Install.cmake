# What `cmake --install` installs. The component "cuda" is the backend, and "boxcar" is the rest.
install(TARGETS boxcar DESTINATION bin COMPONENT boxcar)
install(DIRECTORY proto DESTINATION share/boxcar COMPONENT boxcar FILES_MATCHING PATTERN *.proto)
install(FILES LICENSE README.md DESTINATION share/doc/boxcar COMPONENT boxcar)
install(DIRECTORY docs deploy DESTINATION share/doc/boxcar COMPONENT boxcar
  REGEX "deploy/(container|debian|wheel)$" EXCLUDE)

if(TARGET boxcar_cuda)
  # It goes on finding cuBLAS and cuDNN where the build did.
  set_target_properties(boxcar_cuda PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS boxcar_cuda DESTINATION lib/boxcar COMPONENT cuda)
endif()

# Installs what `boxcar generate WHAT` prints.
function(boxcar_install_generated what path)
  install(CODE "
    set(file \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}/${path}\")
    message(STATUS \"Installing: \${file}\")
    file(WRITE \"\${file}\" \"\")
    execute_process(COMMAND \"$<TARGET_FILE:boxcar>\" generate ${what} OUTPUT_FILE \"\${file}\"
                    COMMAND_ERROR_IS_FATAL ANY)
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \"\${CMAKE_INSTALL_PREFIX}/${path}\")"
    COMPONENT boxcar)
endfunction()

if(NOT CMAKE_CROSSCOMPILING)
  boxcar_install_generated(man share/man/man1/boxcar.1)
  boxcar_install_generated(bash share/bash-completion/completions/boxcar)
  boxcar_install_generated(zsh share/zsh/site-functions/_boxcar)
  boxcar_install_generated(fish share/fish/vendor_completions.d/boxcar.fish)
endif()
