# Builds the sidecar library for each system that there is a compiler for, and sets `sidecar_libraries`
# to a source file that holds them all. It runs inside other programs, so it takes none of this build's
# flags, such as those of a sanitizer.
include(${CMAKE_CURRENT_LIST_DIR}/specs.cmake)
set(home ${PROJECT_SOURCE_DIR}/tools/sidecar)
set(portable ${home}/loaders.c ${home}/log.c ${home}/memo.c ${home}/offers.c
             ${home}/recording.c ${home}/stores.c ${home}/wrappers.c)
set(shared ${portable}
           ${PROJECT_SOURCE_DIR}/libfatbin/sidecar/format.c
           ${PROJECT_SOURCE_DIR}/libfatbin/sidecar/ptx_text.c)
file(GLOB headers ${home}/*.[ch] ${PROJECT_SOURCE_DIR}/libfatbin/sidecar/*.h)
# Only GCC knows the first of these, and only Clang the second.
set(common -Wno-format-truncation -Wno-unknown-warning-option ${WARNINGS} -std=c11 -O2
           -D_GNU_SOURCE -shared -s -I${PROJECT_SOURCE_DIR}/libfatbin)
set(for_linux ${home}/linux.c ${home}/linux_driver.c ${home}/linux_recording.c
              ${home}/loader_cache.c -fPIC -fvisibility=hidden -Wl,-z,nodelete)
set(first_glibc_of_x86_64 GLIBC_2.2.5)
set(first_glibc_of_aarch64 GLIBC_2.17)
set(for_windows ${home}/windows.c -D__printf__=__gnu_printf__ -static
                -Wl,--no-insert-timestamp,--disable-auto-image-base)

# sidecar(FILE COMPILER SOURCE FLAG...)
function(sidecar name compiler source)
  set(path ${CMAKE_CURRENT_BINARY_DIR}/${name})
  built_in_specs(specs ${compiler})
  set(libdl)
  set(for_old_loaders)
  if(name MATCHES "-([^-]+)\\.so$")
    # tools/sidecar/libdl.c says why the system's own libdl will not do.
    set(libdl ${CMAKE_CURRENT_BINARY_DIR}/libdl-${CMAKE_MATCH_1}.so)
    file(GENERATE OUTPUT ${libdl}.map CONTENT "${first_glibc_of_${CMAKE_MATCH_1}} { global: dl*; };\n")
    add_custom_command(OUTPUT ${libdl} DEPENDS ${home}/libdl.c ${libdl}.map VERBATIM
                       COMMAND ${compiler} -shared -fPIC -nostdlib ${home}/libdl.c
                               -Wl,-soname,libdl.so.2 -Xlinker --version-script=${libdl}.map -o ${libdl})
    # Some systems pack relocations by default, which no loader before glibc 2.36 reads.
    set(unpacked -Wl,-z,nopack-relative-relocs)
    set(flags ${ARGN})
    list(FILTER flags EXCLUDE REGEX "\\.c$")
    execute_process(COMMAND ${compiler} -shared -fPIC -nostdlib ${home}/libdl.c ${flags} ${unpacked}
                            -o ${libdl}.probe
                    RESULT_VARIABLE failed OUTPUT_QUIET ERROR_VARIABLE complaint)
    if(NOT failed AND NOT complaint MATCHES "nopack")
      set(for_old_loaders ${unpacked})
    endif()
  endif()
  # conda's builders set that variable, of which the linker would make an RPATH.
  add_custom_command(OUTPUT ${path} DEPENDS ${source} ${shared} ${headers} ${libdl} VERBATIM
                     COMMAND ${CMAKE_COMMAND} -E env --unset=LD_RUN_PATH ${compiler} ${common} ${shared}
                             ${source} ${libdl} ${ARGN} ${for_old_loaders} ${specs} -o ${path})
  set(built ${built} ${path} PARENT_SCOPE)
endfunction()

# The same, if that compiler is installed with its C library.
macro(cross_sidecar name triples)
  set(names ${triples})
  list(TRANSFORM names APPEND -gcc)
  find_program(compiler_of_${name} NAMES ${names} NAMES_PER_DIR HINTS ${cross_directory})
  set(compiler ${compiler_of_${name}})
  execute_process(COMMAND ${compiler} -fsyntax-only -include stdio.h -xc /dev/null
                  RESULT_VARIABLE failed OUTPUT_QUIET ERROR_QUIET)
  if(NOT failed)
    sidecar(${name} ${compiler} ${ARGN})
  endif()
endmacro()

set(built)
if(WIN32)
  sidecar(fatpatch-sidecar-windows.dll ${CMAKE_C_COMPILER} ${for_windows})
else()
  separate_arguments(own_flags UNIX_COMMAND "${CMAKE_EXE_LINKER_FLAGS}")
  # It must not look for libraries where it was built.
  list(FILTER own_flags EXCLUDE REGEX "-rpath|-specs=")
  foreach(processor x86_64 aarch64)
    if(processor STREQUAL CMAKE_SYSTEM_PROCESSOR)
      sidecar(fatpatch-sidecar-${processor}.so ${CMAKE_C_COMPILER} ${for_linux} ${own_flags})
    else()
      cross_sidecar(fatpatch-sidecar-${processor}.so "${processor}-conda-linux-gnu;${processor}-linux-gnu"
                    ${for_linux})
    endif()
  endforeach()
  cross_sidecar(fatpatch-sidecar-windows.dll x86_64-w64-mingw32 ${for_windows})
endif()

set(sidecar_libraries ${CMAKE_CURRENT_BINARY_DIR}/sidecar_libraries.c)
set(script ${PROJECT_SOURCE_DIR}/cmake/embed.cmake)
add_custom_command(OUTPUT ${sidecar_libraries} DEPENDS ${built} ${script} VERBATIM
                   COMMAND ${CMAKE_COMMAND} "-DFILES=${built}" -DOUTPUT=${sidecar_libraries} -P ${script})

# Never built. It gives clang-tidy the commands for these files.
list(SUBLIST for_linux 0 4 own)
if(WIN32)
  list(GET for_windows 0 own)
endif()
add_library(sidecar_sources OBJECT EXCLUDE_FROM_ALL ${portable} ${home}/libdl.c ${own})
target_include_directories(sidecar_sources PRIVATE ${PROJECT_SOURCE_DIR}/libfatbin)
