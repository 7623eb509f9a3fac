# fatpatch, with its calls to the system going through inject.c.
add_executable(fatpatch-faulty inject.c)
target_link_libraries(fatpatch-faulty PRIVATE fatpatch_objects)
foreach(name calloc malloc realloc open opendir read mmap pwrite ftruncate fsync mkdir linkat rename
             pipe2 execv pthread_create fstatfs)
  target_link_options(fatpatch-faulty PRIVATE LINKER:--wrap=${name})
endforeach()
