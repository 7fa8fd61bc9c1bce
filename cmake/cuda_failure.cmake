# Sets `result` to one sentence that quotes the first error in the `output` of a failed build.
function(credal_fast_cuda_failure result version output)
  string(REGEX MATCH "[^\n]*(error:|error [#0-9]|fatal +:)[^\n]*" line "${output}")
  if(NOT line)
    set(line "it printed no error")
  endif()
  string(REGEX REPLACE "[\"\\\\;$]" "" line "${line}")  # these would be read again as CMake syntax
  string(STRIP "${line}" line)
  set(${result} "nvcc ${version} could not build it: ${line}" PARENT_SCOPE)
endfunction()
