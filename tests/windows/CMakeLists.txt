add_executable(test_base test_base.c)
target_include_directories(test_base PRIVATE ${PROJECT_SOURCE_DIR}/libfatbin)
target_link_libraries(test_base PRIVATE fatbin_static -static)
