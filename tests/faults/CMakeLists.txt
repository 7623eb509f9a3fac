# fatpatch, with its calls to the system going through inject.c.
add_executable(fatpatch-faulty calls.c)
target_link_libraries(fatpatch-faulty PRIVATE fatpatch_objects)
if(WIN32)
  target_sources(fatpatch-faulty PRIVATE inject_windows.c)
  set(names CreateDirectoryW CreateFileW CreateHardLinkW CreatePipe CreateProcessW FindFirstFileExW
            FlushFileBuffers GetFileInformationByHandleEx MapViewOfFile MoveFileExW ReadFile
            SetFileInformationByHandle UpdateProcThreadAttribute WriteFile
            FindFirstStreamW FindNextStreamW GetVolumeInformationByHandleW SetNamedSecurityInfoW)
  list(TRANSFORM names PREPEND __imp_)
  target_link_options(fatpatch-faulty PRIVATE -static)
else()
  target_sources(fatpatch-faulty PRIVATE inject.c)
  set(names calloc malloc realloc open opendir read mmap pwrite ftruncate fsync mkdir linkat rename
            syncfs syscall pipe2 execve pthread_create fstatfs)
endif()
foreach(name ${names})
  target_link_options(fatpatch-faulty PRIVATE LINKER:--wrap=${name})
endforeach()
