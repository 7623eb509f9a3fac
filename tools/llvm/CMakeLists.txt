# The front end of `fatpatch pack`. Without an LLVM that suits, everything else is still built.
find_program(LLVM_CONFIG llvm-config DOC "The llvm-config of the LLVM that compiles IR")
if(NOT LLVM_CONFIG)
  message(STATUS "No llvm-config, so fatpatch-llvm is left out")
  return()
endif()
foreach(fact version targets-built includedir libfiles)
  execute_process(COMMAND ${LLVM_CONFIG} --link-shared --${fact} OUTPUT_VARIABLE llvm_${fact}
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
endforeach()
if(NOT llvm_version VERSION_GREATER_EQUAL 14 OR NOT llvm_targets-built MATCHES NVPTX
   OR NOT EXISTS "${llvm_includedir}/llvm-c/Core.h" OR NOT EXISTS "${llvm_libfiles}")
  message(STATUS "fatpatch-llvm is left out: it needs LLVM 14 or later, with NVPTX, its headers "
                 "and its shared library, and ${LLVM_CONFIG} names none")
  # So that one that is installed later is found.
  unset(LLVM_CONFIG CACHE)
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(fatpatch-llvm ${sources})
target_include_directories(fatpatch-llvm SYSTEM PRIVATE ${llvm_includedir})
target_link_libraries(fatpatch-llvm PRIVATE ${llvm_libfiles})
# No one spelling of the C API is current in every version.
target_compile_options(fatpatch-llvm PRIVATE -Wno-deprecated-declarations)
