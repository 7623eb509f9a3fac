# Static Windows builds of the parts that fatpatch uses of its libraries. Their own build systems
# would take minutes, mostly to probe a compiler that is known and to build what is never called.
cmake_minimum_required(VERSION 3.18)
project(fatpatch_windows_libraries LANGUAGES C)

set(SOURCES "" CACHE PATH "Holds each unpacked source package under its Debian name")
set(ZYCORE_HEADERS /usr/include/Zycore CACHE PATH "Zydis's decoder needs only Zycore's headers")

add_compile_options(-O2 -w)
add_compile_definitions(NDEBUG)
# Copied, since the rest of /usr/include describes Linux.
set(generated ${PROJECT_BINARY_DIR}/include)
file(COPY ${ZYCORE_HEADERS} DESTINATION ${generated})
include_directories(${generated} ${PROJECT_BINARY_DIR})

# library(NAME PACKAGE SOURCES GLOB... HEADERS PATH... [INCLUDES DIRECTORY...] [DEFINES NAME...])
function(library name package)
  cmake_parse_arguments(PARSE_ARGV 2 its "" "" "SOURCES;HEADERS;INCLUDES;DEFINES")
  foreach(list SOURCES HEADERS INCLUDES)
    list(TRANSFORM its_${list} PREPEND ${SOURCES}/${package}/)
  endforeach()
  file(GLOB files ${its_SOURCES})
  add_library(${name} STATIC ${files})
  target_include_directories(${name} PRIVATE ${its_INCLUDES})
  target_compile_definitions(${name} PRIVATE ${its_DEFINES})
  file(COPY ${its_HEADERS} DESTINATION ${generated})
  install(TARGETS ${name} DESTINATION lib)
  install(FILES ${SOURCES}/${package}/debian/copyright DESTINATION share/licenses/${package})
endfunction()

library(bz2 bzip2 HEADERS bzlib.h
        SOURCES blocksort.c bzlib.c compress.c crctable.c decompress.c huffman.c randtable.c)
library(deflate libdeflate SOURCES lib/*.c lib/x86/*.c HEADERS libdeflate.h INCLUDES .)
library(lz4 lz4 SOURCES lib/lz4.c lib/lz4hc.c HEADERS lib/lz4.h lib/lz4hc.h)
library(zstd libzstd SOURCES lib/common/*.c lib/compress/*.c lib/decompress/*.c
        HEADERS lib/zstd.h lib/zstd_errors.h DEFINES ZSTD_MULTITHREAD ZSTD_DISABLE_ASM)
library(Zydis zydis HEADERS include/Zydis INCLUDES src
        SOURCES src/Decoder*.c src/Mnemonic.c src/Register.c src/SharedData.c src/Utils.c
        DEFINES ZYDIS_STATIC_BUILD ZYCORE_STATIC_BUILD)

set(json_inline inline)
set(json_have_long_long 1)
set(json_have_localeconv 0)
set(json_have_atomic_builtins 1)
set(json_have_sync_builtins 1)
configure_file(${SOURCES}/jansson/src/jansson_config.h.in ${generated}/jansson_config.h @ONLY)
file(TOUCH ${PROJECT_BINARY_DIR}/jansson_private_config.h)
library(jansson jansson SOURCES src/*.c HEADERS src/jansson.h
        DEFINES HAVE_STDINT_H HAVE_ATOMIC_BUILTINS USE_WINDOWS_CRYPTOAPI _GNU_SOURCE)

library(nettle nettle DEFINES UNUSED=
        SOURCES base16-encode.c base64-encode.c base64url-encode.c sha256.c sha256-compress*.c
                write-be32.c)
foreach(header base16.h base64.h nettle-types.h sha2.h)
  file(COPY ${SOURCES}/nettle/${header} DESTINATION ${generated}/nettle)
endforeach()

set(parts
    acl check_magic cmdline entry entry_sparse entry_strmode entry_xattr options
    read read_open_memory
    read_support_filter_bzip2 read_support_filter_zstd read_support_format_tar string
    string_sprintf util virtual windows write write_add_filter_bzip2 write_add_filter_zstd
    write_set_format_gnutar write_set_options)
list(TRANSFORM parts REPLACE "(.+)" "libarchive/archive_\\1.c")
library(archive libarchive SOURCES ${parts} INCLUDES libarchive contrib/android/config
        HEADERS libarchive/archive.h libarchive/archive_entry.h
        DEFINES LIBARCHIVE_STATIC PLATFORM_CONFIG_H="windows_host.h" HAVE_BZLIB_H HAVE_ZSTD_H
                HAVE_LIBZSTD HAVE_LIBZSTD_COMPRESSOR HAVE_ZSTD_compressStream)
target_sources(archive PRIVATE libarchive.c)
set_source_files_properties(${SOURCES}/libarchive/libarchive/archive_entry.c PROPERTIES
  COMPILE_DEFINITIONS archive_mstring_copy_mbs_len_l=copy_unconverted)
set_source_files_properties(${SOURCES}/libarchive/libarchive/archive_write_set_format_gnutar.c
  PROPERTIES COMPILE_DEFINITIONS __la_win_entry_in_posix_pathseparator=keep_separators)

install(DIRECTORY ${generated} DESTINATION .)
