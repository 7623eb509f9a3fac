pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

file(GLOB sources CONFIGURE_DEPENDS fatpatch/*.c)
add_library(fatpatch_objects OBJECT ${sources})
target_link_libraries(fatpatch_objects PUBLIC fatbin_static PkgConfig::JANSSON)
add_executable(fatpatch)
target_link_libraries(fatpatch PRIVATE fatpatch_objects)

add_subdirectory(llvm)
add_subdirectory(nvjitlink)
