# A relocatable package: headers, libraries, a CMake config and a pkg-config file. A wheel holds it inside credal_fast/.
include(CMakePackageConfigHelpers)
if(SKBUILD)
  set(include_dir credal_fast/include)
  set(lib_dir credal_fast/lib)
else()
  include(GNUInstallDirs)
  set(include_dir ${CMAKE_INSTALL_INCLUDEDIR})
  set(lib_dir ${CMAKE_INSTALL_LIBDIR})
endif()
set(cmake_dir ${lib_dir}/cmake/credal_fast)

install(DIRECTORY csrc/include/credal_fast DESTINATION ${include_dir})

# The CUDA library is exported apart, so that a project with no CUDA toolkit can still use the package.
foreach(target credal_fast credal_fast_cuda)
  if(NOT TARGET ${target})
    continue()
  endif()
  set(component "")
  if(target STREQUAL credal_fast_cuda)
    set(component ${CREDAL_FAST_CUDA_COMPONENT})
  endif()
  install(TARGETS ${target} EXPORT ${target} LIBRARY DESTINATION ${lib_dir} ${component}
          ARCHIVE DESTINATION ${lib_dir} ${component} INCLUDES DESTINATION ${include_dir})
  install(EXPORT ${target} NAMESPACE credal_fast:: FILE ${target}-targets.cmake DESTINATION ${cmake_dir} ${component})
endforeach()

# Later releases keep the source interface, so any newer version will do.
write_basic_package_version_file(${PROJECT_BINARY_DIR}/credal_fast-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/credal_fast-config.cmake ${PROJECT_BINARY_DIR}/credal_fast-config-version.cmake
        DESTINATION ${cmake_dir})

cmake_path(ABSOLUTE_PATH include_dir BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE full_include_dir)
cmake_path(ABSOLUTE_PATH lib_dir BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE full_lib_dir)
file(RELATIVE_PATH include_from_lib ${full_lib_dir} ${full_include_dir})
if(NOT BUILD_SHARED_LIBS)
  set(static_flag " -DCREDAL_FAST_STATIC")
endif()
configure_file(cmake/credal_fast.pc.in credal_fast.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/credal_fast.pc DESTINATION ${lib_dir}/pkgconfig)
