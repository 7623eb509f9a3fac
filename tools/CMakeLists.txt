pkg_check_modules(JANSSON REQUIRED IMPORTED_TARGET jansson)

file(GLOB sources CONFIGURE_DEPENDS fatpatch/*.c)
add_executable(fatpatch ${sources})
target_link_libraries(fatpatch PRIVATE fatbin_static PkgConfig::JANSSON)

add_subdirectory(llvm)
add_subdirectory(nvjitlink)
