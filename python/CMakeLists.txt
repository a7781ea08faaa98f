find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule NumPy)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

nanobind_add_module(_core STABLE_ABI NB_SUPPRESS_WARNINGS NOMINSIZE
  bindings/arrays.cpp bindings/convert.cpp bindings/functions.cpp bindings/generate.cpp
  bindings/module.cpp bindings/scheduler.cpp bindings/session.cpp bindings/tensors.cpp
  bindings/torch.cpp bindings/verify.cpp)
target_include_directories(_core SYSTEM PRIVATE ${Python_NumPy_INCLUDE_DIRS})
target_link_libraries(_core PRIVATE anybf16_front_end anybf16_verify anybf16_own_libstdcxx)
# GCC sees paths through nanobind's optional variants that cannot be taken.
target_compile_options(_core PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_compile_definitions(_core PRIVATE ANYBF16_VERSION="${PROJECT_VERSION}")

if(SKBUILD)
  # A wheel carries the library and the tool beside the module.
  set(package anybf16)
  set_target_properties(anybf16 anybf16_tool _core PROPERTIES INSTALL_RPATH "$ORIGIN")
  install(TARGETS anybf16 anybf16_tool DESTINATION ${package} COMPONENT python)
  install(FILES _anybf16_tool.py DESTINATION . COMPONENT python)
else()
  set(package lib/python${Python_VERSION_MAJOR}.${Python_VERSION_MINOR}/site-packages/anybf16)
  set_target_properties(_core PROPERTIES INSTALL_RPATH "$ORIGIN/../../..")
endif()
install(TARGETS _core LIBRARY DESTINATION ${package} COMPONENT python)
install(DIRECTORY anybf16/ DESTINATION ${package} COMPONENT python PATTERN __pycache__ EXCLUDE)
