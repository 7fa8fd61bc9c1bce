# Fails if an object built for one instruction set defines a function that another object could define too. The linker
# would keep one copy, and a CPU without that instruction set could end up running it.
execute_process(COMMAND ${NM} --defined-only ${OBJECT} OUTPUT_VARIABLE symbols COMMAND_ERROR_IS_FATAL ANY)
if(NOT symbols MATCHES "${ISA}6kTable")
  message(FATAL_ERROR "${OBJECT} is not the object of ${ISA}")
endif()
string(REGEX MATCHALL " [TW] [^\n]+" functions "${symbols}")
list(FILTER functions EXCLUDE REGEX "6detail[0-9]+${ISA}[0-9]|__clang_call_terminate")
if(functions)
  message(FATAL_ERROR "Functions outside the namespace ${ISA}: ${functions}")
endif()
