# For add_subdirectory() and FetchContent. To install everbloom, use the Makefile.
cmake_minimum_required(VERSION 3.16...3.25)

file(STRINGS Cargo.toml version_line REGEX "^version = " LIMIT_COUNT 1)
string(REGEX MATCH "[0-9]+\\.[0-9]+\\.[0-9]+" version "${version_line}")
project(everbloom VERSION ${version} LANGUAGES NONE)

if(PROJECT_SOURCE_DIR STREQUAL PROJECT_BINARY_DIR)
  message(FATAL_ERROR "Building here would overwrite everbloom's Makefile. Use: cmake -B build")
endif()

find_program(EVERBLOOM_CARGO cargo HINTS ENV CARGO_HOME "$ENV{HOME}/.cargo" PATH_SUFFIXES bin)
if(NOT EVERBLOOM_CARGO)
  message(FATAL_ERROR "Building everbloom needs cargo. Install Rust, or set EVERBLOOM_CARGO.")
endif()

if(APPLE)
  set(soname libeverbloom.${PROJECT_VERSION_MAJOR}.dylib)
else()
  set(soname libeverbloom.so.${PROJECT_VERSION_MAJOR})
endif()
set(library_dir "${PROJECT_BINARY_DIR}/lib")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/*.rs)
add_custom_command(
  OUTPUT "${library_dir}/libeverbloom.a" "${library_dir}/${soname}"
  COMMAND "${CMAKE_COMMAND}" -E env "CARGO=${EVERBLOOM_CARGO}"
    "${PROJECT_SOURCE_DIR}/packaging/build-libraries"
    "${library_dir}" ${soname} "${PROJECT_BINARY_DIR}/target"
  DEPENDS Cargo.toml Cargo.lock build.rs include/everbloom.h packaging/build-libraries
    packaging/hide-symbols ${sources}
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  COMMENT "Building everbloom with cargo"
  USES_TERMINAL VERBATIM)
add_custom_target(everbloom_libraries ALL DEPENDS "${library_dir}/libeverbloom.a")

if(BUILD_SHARED_LIBS)
  set(default shared)
else()
  set(default static)
endif()
include(packaging/everbloom-targets.cmake)
_everbloom_add_targets("${PROJECT_SOURCE_DIR}/include" "${library_dir}" ${soname} ${default} GLOBAL)
add_dependencies(everbloom::static everbloom_libraries)
add_dependencies(everbloom::shared everbloom_libraries)
