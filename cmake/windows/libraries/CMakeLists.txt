# Static Windows builds of the parts that fatpatch uses of its libraries. Their own build systems
# would take minutes, mostly to probe a compiler that is known and to build what is never called.
cmake_minimum_required(VERSION 3.19)
project(fatpatch_windows_libraries LANGUAGES C ASM)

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

set(parts api check common delta lz lzma rangecoder simple)
list(TRANSFORM parts PREPEND src/liblzma/)
library(lzma xz-utils HEADERS src/liblzma/api/lzma.h src/liblzma/api/lzma INCLUDES ${parts} src/common
        SOURCES src/liblzma/check/check.c src/liblzma/check/sha256.c src/liblzma/check/*_fast.c
                src/liblzma/check/*_table.c src/liblzma/common/*.c src/liblzma/delta/*.c
                src/liblzma/lz/*.c src/liblzma/lzma/lzma*.c src/liblzma/lzma/*_table.c
                src/liblzma/rangecoder/*_table.c src/liblzma/simple/*.c
        DEFINES LZMA_API_STATIC MYTHREAD_VISTA _WIN32_WINNT=0x0A00 HAVE_STDBOOL_H HAVE_INTTYPES_H
                HAVE_STDINT_H HAVE_CHECK_CRC32 HAVE_CHECK_CRC64 HAVE_CHECK_SHA256 HAVE_MF_HC4
                HAVE_MF_BT4 HAVE_ENCODERS HAVE_ENCODER_LZMA1 HAVE_ENCODER_LZMA2 HAVE_DECODERS
                HAVE_DECODER_LZMA1 HAVE_DECODER_LZMA2 HAVE_DECODER_X86 HAVE_DECODER_ARM64
                HAVE_DECODER_DELTA)

# Only OpenSSL's own scripts can make its headers and its assembly code. Every patch hashes whole
# files with SHA-256, which the processor's own instructions do several times as fast as C.
set(ENV{CC} ${CMAKE_C_COMPILER})
foreach(step "perl;Configure;mingw64" "make;build_generated"
             "perl;crypto/x86_64cpuid.pl;mingw64;crypto/x86_64cpuid.s"
             "perl;crypto/sha/asm/sha512-x86_64.pl;mingw64;crypto/sha/sha256-x86_64.s")
  execute_process(COMMAND ${step} WORKING_DIRECTORY ${SOURCES}/openssl OUTPUT_QUIET
                  COMMAND_ERROR_IS_FATAL ANY)
endforeach()
library(crypto openssl HEADERS include/openssl INCLUDES include .
        SOURCES crypto/md5/md5_dgst.c crypto/sha/sha1dgst.c crypto/sha/sha256.c crypto/sha/sha512.c
                crypto/sha/sha256-x86_64.s crypto/cpuid.c crypto/ctype.c crypto/x86_64cpuid.s
        DEFINES OPENSSL_CPUID_OBJ SHA256_ASM)

install(DIRECTORY ${generated} DESTINATION .)
