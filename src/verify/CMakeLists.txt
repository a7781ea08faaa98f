find_library(MPFR_LIBRARY mpfr REQUIRED)
find_path(MPFR_INCLUDE_DIR mpfr.h REQUIRED)

add_library(anybf16_verify STATIC
  activations.cpp
  binary.cpp
  casts.cpp
  definition.cpp
  real.cpp
  run.cpp
  samples.cpp
  shortcut.cpp
  unary.cpp)
target_include_directories(anybf16_verify SYSTEM PRIVATE "${MPFR_INCLUDE_DIR}")
target_link_libraries(anybf16_verify
  PUBLIC anybf16_headers
  PRIVATE "${MPFR_LIBRARY}" Threads::Threads fmt::fmt)
# Lets the loops over all pairs vectorise. It changes no value: nothing here reads exception flags.
target_compile_options(anybf16_verify PRIVATE -fno-trapping-math)
