cmake_minimum_required(VERSION 3.24)
project(headrace LANGUAGES CXX)

option(HEADRACE_WERROR "Treat compiler warnings as errors" OFF)
option(HEADRACE_SANITIZE "Build with the address and undefined-behaviour sanitizers" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

# Each folder of native/ that has a bind.cpp becomes the module headrace._kernel.<folder>.
file(GLOB bindings CONFIGURE_DEPENDS native/*/bind.cpp)
foreach(binding IN LISTS bindings)
  cmake_path(GET binding PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  nanobind_add_module(${name} NOMINSIZE FREE_THREADED NB_SUPPRESS_WARNINGS ${sources})
  target_include_directories(${name} PRIVATE native)
  target_compile_options(${name} PRIVATE -Wall -Wextra -Wpedantic -Wshadow -Wconversion)
  set_target_properties(${name} PROPERTIES COMPILE_WARNING_AS_ERROR ${HEADRACE_WERROR})
  if(HEADRACE_SANITIZE)
    set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
    target_compile_options(${name} PRIVATE ${sanitizers} -O0 -g1)
    target_link_options(${name} PRIVATE ${sanitizers})
  endif()
  install(TARGETS ${name} LIBRARY DESTINATION headrace/_kernel)
endforeach()

# Images must round alike on every processor.
target_compile_options(image PRIVATE -ffp-contract=off)

# Without libjpeg-turbo, Pillow decodes JPEG. The original libjpeg cannot decode only a crop, and
# before 2.1 (whose first beta is 2.0.90) libjpeg-turbo had faults in doing so.
find_package(JPEG)
if(JPEG_FOUND)
  include(CheckCXXSourceCompiles)
  set(CMAKE_REQUIRED_LIBRARIES JPEG::JPEG)
  check_cxx_source_compiles("
    #include <cstdio>
    #include <jpeglib.h>
    static_assert(LIBJPEG_TURBO_VERSION_NUMBER >= 2000090);
    int main() { jpeg_crop_scanline(nullptr, nullptr, nullptr); }" JPEG_CAN_CROP)
endif()
if(JPEG_FOUND AND JPEG_CAN_CROP)
  target_link_libraries(image PRIVATE JPEG::JPEG)
  target_compile_definitions(image PRIVATE HEADRACE_LIBJPEG)
  set_target_properties(image PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
endif()
