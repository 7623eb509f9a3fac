# What `cmake --install` gives. A wheel gets the same tree, without the C library.
if(SKBUILD)
  set(CMAKE_INSTALL_BINDIR ${SKBUILD_DATA_DIR}/bin)
  set(CMAKE_INSTALL_DATAROOTDIR ${SKBUILD_DATA_DIR}/share)
endif()
include(GNUInstallDirs)

foreach(program fatpatch fatpatch-gpu fatpatch-nvjitlink fatpatch-llvm)
  if(TARGET ${program})
    install(TARGETS ${program})
    # Libraries that were found outside the system's directories must be found again.
    if(NOT FATPATCH_BUNDLE)
      set_target_properties(${program} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
    endif()
  endif()
endforeach()
set(slurm ${PROJECT_SOURCE_DIR}/tools/slurm/fatpatch-slurm)
install(PROGRAMS ${slurm} TYPE BIN)

set(pages ${PROJECT_BINARY_DIR}/man1)
add_custom_command(
  OUTPUT ${pages}/fatpatch.1
  COMMAND packaging/man/generate ${pages} ${slurm} ${CMAKE_CROSSCOMPILING_EMULATOR} $<TARGET_FILE:fatpatch>
  DEPENDS fatpatch ${slurm} packaging/man/generate packaging/man/from_help.awk
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR} VERBATIM)
add_custom_target(man_pages ALL DEPENDS ${pages}/fatpatch.1)
install(DIRECTORY ${pages} TYPE MAN)
install(FILES packaging/completions/fatpatch.bash RENAME fatpatch
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES packaging/completions/fatpatch.zsh RENAME _fatpatch
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
install(FILES packaging/completions/fatpatch.fish
        DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
install(DIRECTORY docs TYPE DOC)
install(FILES README.md LICENSE TYPE DOC)

if(FATPATCH_ZYDIS_SOURCE)
  install(FILES ${FATPATCH_ZYDIS_SOURCE}/LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses/zydis)
endif()
if(IS_DIRECTORY ${FATPATCH_SQUASHFS})
  install(FILES ${FATPATCH_SQUASHFS}/copyright DESTINATION ${CMAKE_INSTALL_DOCDIR}/licenses/libsquashfs)
endif()
if(FATPATCH_BUNDLE)
  install(DIRECTORY ${FATPATCH_BUNDLE}/lib/ DESTINATION ${SKBUILD_DATA_DIR}/lib/fatpatch)
  install(DIRECTORY ${FATPATCH_BUNDLE}/licenses TYPE DOC)
endif()
if(SKBUILD)
  set_target_properties(fatbin PROPERTIES EXCLUDE_FROM_ALL ON)
  return()
endif()

set(headers ${PROJECT_SOURCE_DIR}/libfatbin/include)
set_target_properties(fatbin PROPERTIES INTERFACE_INCLUDE_DIRECTORIES $<BUILD_INTERFACE:${headers}>
                                        INSTALL_RPATH_USE_LINK_PATH ON)
install(FILES ${headers}/fatbin.h TYPE INCLUDE)
install(TARGETS fatbin EXPORT fatbin INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
# With no Zydis installed, nobody could link it.
if(NOT FATPATCH_ZYDIS_SOURCE)
  install(TARGETS fatbin_static)
  list(JOIN DEPENDENCIES_LDFLAGS " " private_libraries)
  string(APPEND private_libraries " -lbz2 -lZydis -pthread -ldl -lm")
endif()

include(CMakePackageConfigHelpers)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/fatbin)
install(EXPORT fatbin NAMESPACE fatbin:: FILE fatbin-config.cmake DESTINATION ${package})
write_basic_package_version_file(fatbin-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/fatbin-config-version.cmake DESTINATION ${package})

# Relative, so that `cmake --install --prefix` and a moved tree both work.
file(RELATIVE_PATH to_headers ${CMAKE_INSTALL_FULL_LIBDIR} ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/fatbin.pc.in fatbin.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/fatbin.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
