# The language standard, visibility, warnings and sanitizers of every target of this project.
function(credal_fast_settings target)
  set_target_properties(${target} PROPERTIES
    CXX_STANDARD 17
    CXX_EXTENSIONS OFF
    POSITION_INDEPENDENT_CODE ON
    CXX_VISIBILITY_PRESET hidden
    VISIBILITY_INLINES_HIDDEN ON)
  target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR}/csrc ${PROJECT_SOURCE_DIR}/csrc/include)
  if(NOT BUILD_SHARED_LIBS)
    target_compile_definitions(${target} PRIVATE CREDAL_FAST_STATIC)
  endif()

  get_target_property(type ${target} TYPE)
  if(type STREQUAL SHARED_LIBRARY)
    # Releases promise source compatibility only, so each has a library name of its own.
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION})
    if(NOT APPLE)
      set_target_properties(${target} PROPERTIES INSTALL_RPATH "$ORIGIN")
      # The pool's threads outlive a dlclose, so their code must stay mapped.
      target_link_options(${target} PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/cmake/exports.map
                          LINKER:-z,nodelete)
    endif()
  endif()

  # A parent project's -ffast-math would remove the checks for NaN, and void the error bounds.
  set(flags -Wall -Wextra -Wshadow -fno-fast-math)
  if(CREDAL_FAST_WERROR)
    list(APPEND flags -Werror)
  endif()
  if(CREDAL_FAST_SANITIZE)
    list(APPEND flags -fsanitize=${CREDAL_FAST_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
    target_link_options(${target} PRIVATE -fsanitize=${CREDAL_FAST_SANITIZE})
  endif()
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:CXX>:${flags}>")
endfunction()
