# cmake -DFILES=<kernel files> -DROOT=<project> -DOUTPUT=<file> -P embed.cmake
#
# Writes a C++ initialiser with each file's name and text. Includes are expanded here, because a
# device's compiler cannot see the project's headers.
function(read_expanded path result)
  file(READ "${path}" text)
  string(REGEX MATCHALL "#include \"[^\"]+\"" directives "${text}")
  foreach(directive IN LISTS directives)
    string(REGEX REPLACE ".*\"(.+)\"" "\\1" name "${directive}")
    if(name MATCHES "^anybf16/")
      read_expanded("${ROOT}/include/${name}" included)
    else()
      read_expanded("${ROOT}/src/${name}" included)
    endif()
    string(REPLACE "${directive}" "${included}" text "${text}")
  endforeach()
  set(${result} "${text}" PARENT_SCOPE)
endfunction()

file(WRITE "${OUTPUT}" "")
foreach(path IN LISTS FILES)
  cmake_path(GET path STEM name)
  read_expanded("${path}" text)
  file(APPEND "${OUTPUT}" "{\"${name}\", R\"kernel(${text})kernel\"},\n")
endforeach()
