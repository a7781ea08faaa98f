# anybf16_add_layer(<folder under src> [EXCEPT <regex>] [USES <target>...] [PRIVATE <target>...])
#
# Makes the object library anybf16_<last part of folder> of the folder's C++ files. Each layer gets
# an include root that holds only a link to its own folder, so including a header from a layer
# outside USES does not compile.
function(anybf16_add_layer folder)
  cmake_parse_arguments(PARSE_ARGV 1 layer "" "EXCEPT" "USES;PRIVATE")
  cmake_path(GET folder FILENAME name)
  cmake_path(GET folder PARENT_PATH parent)
  set(root "${PROJECT_BINARY_DIR}/layers/${name}")
  file(MAKE_DIRECTORY "${root}/${parent}")
  file(CREATE_LINK "${PROJECT_SOURCE_DIR}/src/${folder}" "${root}/${folder}" SYMBOLIC)

  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/src/${folder}/*.cpp")
  if(layer_EXCEPT)
    list(FILTER sources EXCLUDE REGEX "${layer_EXCEPT}")
  endif()
  add_library(anybf16_${name} OBJECT ${sources})
  set_target_properties(anybf16_${name} PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  # Most of a file's time goes on its headers, so files are compiled in batches. The names in their
  # unnamed namespaces must therefore differ. Two kinds stay apart: files that Highway includes
  # again, and users of the array functions, which would overload the operations of the same names.
  set_target_properties(anybf16_${name} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 12)
  foreach(source ${sources})
    file(STRINGS "${source}" stays_apart REGEX "HWY_TARGET_INCLUDE|anybf16/array.hpp")
    if(stays_apart)
      set_source_files_properties("${source}" PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
    endif()
  endforeach()
  target_include_directories(anybf16_${name} PUBLIC "${root}")
  target_link_libraries(anybf16_${name} PUBLIC ${layer_USES} PRIVATE ${layer_PRIVATE})
endfunction()
