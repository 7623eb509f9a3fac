# Sets RESULT to the flag that keeps conda's compiler from putting its own directory into every RPATH.
# Any other compiler needs none.
function(built_in_specs result compiler)
  get_filename_component(name ${compiler} NAME)
  set(${result} "" PARENT_SCOPE)
  if(name MATCHES "-conda-linux-gnu-g?cc$")
    set(specs ${CMAKE_BINARY_DIR}/${name}.specs)
    execute_process(COMMAND ${compiler} -dumpspecs OUTPUT_FILE ${specs})
    set(${result} -specs=${specs} PARENT_SCOPE)
  endif()
endfunction()
