file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
include(${PROJECT_SOURCE_DIR}/cmake/sidecar.cmake)
list(APPEND sources ${sidecar_libraries})
if(WIN32)
  include(${PROJECT_SOURCE_DIR}/cmake/windows/libfatbin.cmake)
  return()
endif()
list(FILTER sources EXCLUDE REGEX "/base/windows/[^/]+$|/object/no_elf.c$")

set(packages jansson libcrypto libdeflate libelf liblz4 liblzma libzstd zlib)
if(NOT FATPATCH_SQUASHFS)
  list(FILTER sources EXCLUDE REGEX "/archive/squashfs/[^/]+$")
else()
  list(FILTER sources EXCLUDE REGEX "/archive/no_squashfs.c$")
  if(IS_DIRECTORY ${FATPATCH_SQUASHFS})
    include_directories(SYSTEM ${FATPATCH_SQUASHFS})
    set(squashfs_archive ${FATPATCH_SQUASHFS}/libsquashfs.a)
  else()
    list(APPEND packages libsquashfs1)
  endif()
endif()
find_package(BZip2 REQUIRED)
pkg_check_modules(DEPENDENCIES REQUIRED IMPORTED_TARGET GLOBAL ${packages})
find_library(ZYDIS_LIBRARY Zydis REQUIRED)
set(dependencies ${squashfs_archive} PkgConfig::DEPENDENCIES ${BZIP2_LIBRARIES} ${ZYDIS_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS} m)

add_library(fatbin_objects OBJECT ${sources})
target_include_directories(fatbin_objects PUBLIC include .)
target_compile_definitions(fatbin_objects PRIVATE FATBIN_VERSION="${PROJECT_VERSION}")
target_link_libraries(fatbin_objects PUBLIC ${dependencies})
set_target_properties(fatbin_objects PROPERTIES POSITION_INDEPENDENT_CODE ON
                                                C_VISIBILITY_PRESET hidden)

add_library(fatbin SHARED $<TARGET_OBJECTS:fatbin_objects>)
target_include_directories(fatbin PUBLIC include)
target_link_libraries(fatbin PRIVATE ${dependencies})
target_link_options(fatbin PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/libfatbin.map)
set_target_properties(fatbin PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION 0
                                        LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/libfatbin.map)

# Hidden symbols still clash in a static link, so merge the objects and make those symbols local.
add_custom_command(
  OUTPUT fatbin.o
  COMMAND ${CMAKE_LINKER} -r -o fatbin.o $<TARGET_OBJECTS:fatbin_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden fatbin.o
  DEPENDS fatbin_objects $<TARGET_OBJECTS:fatbin_objects>
  COMMAND_EXPAND_LISTS VERBATIM)
add_library(fatbin_static STATIC fatbin.o)
target_include_directories(fatbin_static PUBLIC include)
target_link_libraries(fatbin_static PRIVATE ${dependencies})
set_target_properties(fatbin_static PROPERTIES OUTPUT_NAME fatbin LINKER_LANGUAGE C
                                               ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
