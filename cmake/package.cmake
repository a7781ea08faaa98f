# The installed CMake package.
include(CMakePackageConfigHelpers)
set(anybf16_package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/anybf16")

configure_package_config_file(cmake/anybf16Config.cmake.in anybf16Config.cmake
  INSTALL_DESTINATION "${anybf16_package_folder}")
write_basic_package_version_file(anybf16ConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES "${PROJECT_BINARY_DIR}/anybf16Config.cmake" "${PROJECT_BINARY_DIR}/anybf16ConfigVersion.cmake"
  DESTINATION "${anybf16_package_folder}" COMPONENT bfloat16)

# anybf16_install_component(<component> <its library> [<other target>...])
function(anybf16_install_component component library)
  set_target_properties(${library} PROPERTIES EXPORT_NAME ${component})
  add_library(anybf16::${component} ALIAS ${library})
  install(TARGETS ${library} ${ARGN} EXPORT ${component}
    RUNTIME COMPONENT ${component}
    LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}" COMPONENT ${component}
    ARCHIVE COMPONENT ${component})
  install(EXPORT ${component} NAMESPACE anybf16:: DESTINATION "${anybf16_package_folder}"
    COMPONENT ${component})
endfunction()
