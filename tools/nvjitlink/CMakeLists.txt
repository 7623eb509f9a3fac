add_executable(fatpatch-nvjitlink main.c)
target_link_libraries(fatpatch-nvjitlink PRIVATE ${CMAKE_DL_LIBS})
