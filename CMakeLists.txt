cmake_minimum_required(VERSION 3.18)

option(FATPATCH_PORTABLE "For a wheel: fetch an old-glibc compiler and the libraries" OFF)
if(FATPATCH_PORTABLE)
  include(cmake/portable.cmake)
endif()
# The one place of the version number.
project(fatpatch VERSION 0.1.0 LANGUAGES C)

option(FATPATCH_WERROR "Make warnings errors; packages turn it off, for later compilers" ON)
option(FATPATCH_TESTS "Build the unit tests, which need cmocka" OFF)
option(FATPATCH_FUZZ "Build for libFuzzer and with line coverage, which needs clang" OFF)
set(FATPATCH_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined")
set(FATPATCH_ZYDIS_SOURCE "" CACHE PATH "Build Zydis from this checkout, where none is installed")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

if(FATPATCH_ZYDIS_SOURCE)
  include(cmake/zydis.cmake)
endif()

add_compile_definitions(_GNU_SOURCE)
add_compile_options(-Wall -Wextra -Wpedantic -Wconversion -Wshadow -Wstrict-prototypes
                    -Wmissing-prototypes -Wformat=2 -Wvla $<$<BOOL:${FATPATCH_WERROR}>:-Werror>)
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  # Messages are cut to their buffers on purpose.
  add_compile_options(-Wno-format-truncation)
endif()
if(FATPATCH_SANITIZE)
  add_compile_options(-fsanitize=${FATPATCH_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${FATPATCH_SANITIZE})
endif()
if(FATPATCH_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link -fprofile-instr-generate -fcoverage-mapping)
  add_link_options(-fprofile-instr-generate)
endif()

find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

add_subdirectory(libfatbin)
add_subdirectory(tools)
if(NOT (CMAKE_CROSSCOMPILING OR FATPATCH_SANITIZE OR FATPATCH_FUZZ))
  include(cmake/install.cmake)
endif()
if(FATPATCH_TESTS)
  enable_testing()
  add_subdirectory(tests/unit)
  add_subdirectory(tests/faults)
  add_subdirectory(tests/fuzz)
endif()
