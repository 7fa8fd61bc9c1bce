add_executable(credal_fast_tests main.cpp test_batch.cpp test_errors.cpp test_estimators.cpp test_gradient.cpp
               test_groups.cpp test_integers.cpp test_landmarks.cpp test_runtime.cpp test_two_sample.cpp
               test_values.cpp)
credal_fast_settings(credal_fast_tests)
target_link_libraries(credal_fast_tests PRIVATE credal_fast Threads::Threads)

# Each runs on the instruction set that it names, and is skipped if this CPU lacks it.
get_property(isas GLOBAL PROPERTY CREDAL_FAST_table_ISAS)
foreach(isa ${isas})
  add_test(NAME engine_${isa} COMMAND credal_fast_tests ${isa})
  set_tests_properties(engine_${isa} PROPERTIES SKIP_RETURN_CODE 77)
endforeach()

get_property(integer_isas GLOBAL PROPERTY CREDAL_FAST_integers_ISAS)
get_property(amx_isas GLOBAL PROPERTY CREDAL_FAST_amx_ISAS)
foreach(isa ${isas} ${integer_isas} ${amx_isas})
  add_test(NAME symbols_${isa} COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DISA=${isa}
           -DOBJECT=$<TARGET_OBJECTS:credal_fast_${isa}> -P ${CMAKE_CURRENT_SOURCE_DIR}/check_symbols.cmake)
endforeach()

if(CMAKE_CROSSCOMPILING_EMULATOR)
  target_compile_definitions(credal_fast_tests PRIVATE CREDAL_FAST_EMULATED)
endif()
