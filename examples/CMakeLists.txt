cmake_minimum_required(VERSION 3.18)
project(fatbin_example LANGUAGES C)

find_package(fatbin REQUIRED)
add_executable(add_arch add_arch.c)
target_link_libraries(add_arch PRIVATE fatbin::fatbin)
