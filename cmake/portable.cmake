# Chooses a compiler and libraries from conda-forge, so that the wheel needs nothing of the system
# but glibc 2.28, and building it needs no root. It comes before project(), which fixes the compiler.
if(NOT SKBUILD)
  message(FATAL_ERROR "FATPATCH_PORTABLE is for wheels; run scripts/release")
endif()
cmake_host_system_information(RESULT own_processor QUERY OS_PLATFORM)
set(FATPATCH_PROCESSOR ${own_processor} CACHE STRING "The wheel's; on x86_64 it may be aarch64")
set(ENV{PYTHONPATH} ${CMAKE_CURRENT_SOURCE_DIR}/scripts/lib:$ENV{PYTHONPATH})
execute_process(COMMAND ${Python_EXECUTABLE} -B -m devkit.portable ${FATPATCH_PROCESSOR}
                OUTPUT_VARIABLE directories OUTPUT_STRIP_TRAILING_WHITESPACE RESULT_VARIABLE failed)
if(failed)
  message(FATAL_ERROR "The compiler and the libraries could not be fetched; the cause is above")
endif()
string(REPLACE "\n" ";" directories "${directories}")
list(POP_BACK directories squashfs FATPATCH_ZYDIS_SOURCE libraries compiler)
set(FATPATCH_SQUASHFS ${squashfs} CACHE STRING "")
set(cross_directory ${compiler}/bin)
set(FATPATCH_ZYDIS_SOURCE ${FATPATCH_ZYDIS_SOURCE} CACHE PATH "")
set(FATPATCH_BUNDLE ${libraries}/bundle)

foreach(name CFLAGS LDFLAGS PKG_CONFIG_PATH CMAKE_PREFIX_PATH)
  unset(ENV{${name}})
endforeach()
set(ENV{PKG_CONFIG_LIBDIR} ${libraries}/lib/pkgconfig)
set(CMAKE_PREFIX_PATH ${libraries})
set(triple ${FATPATCH_PROCESSOR}-conda-linux-gnu)
set(CMAKE_C_COMPILER ${compiler}/bin/${triple}-gcc)
set(PKG_CONFIG_EXECUTABLE ${compiler}/bin/pkgconf CACHE FILEPATH "")
if(NOT FATPATCH_PROCESSOR STREQUAL own_processor)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${FATPATCH_PROCESSOR})
  # The man pages come from the program's --help.
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${FATPATCH_PROCESSOR} -L ${compiler}/${triple}/sysroot)
endif()

include(${CMAKE_CURRENT_LIST_DIR}/specs.cmake)
built_in_specs(specs ${CMAKE_C_COMPILER})
# An RPATH, unlike a RUNPATH, comes before the LD_LIBRARY_PATH of whatever environment is active.
# Collecting sections drops all of OpenSSL but its hashes.
set(CMAKE_EXE_LINKER_FLAGS_INIT "\"${specs}\" -Wl,--disable-new-dtags,--gc-sections")
set(CMAKE_INSTALL_RPATH $ORIGIN/../lib/fatpatch)
# Room for any other RPATH would make the program's bytes depend on where it was built.
set(CMAKE_BUILD_WITH_INSTALL_RPATH ON)
file(MAKE_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
file(CREATE_LINK ${FATPATCH_BUNDLE}/lib ${CMAKE_BINARY_DIR}/lib/fatpatch SYMBOLIC)
