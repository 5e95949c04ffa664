cmake_minimum_required(VERSION 3.22)
project(locus VERSION 0.1.0 DESCRIPTION "A sampling profiler for Linux" LANGUAGES C CXX)

option(LOCUS_TESTS "Build the unit tests and benchmarks" OFF)
option(LOCUS_WERROR "Treat warnings as errors" OFF)
option(LOCUS_STATIC "Link one static executable, without network features" OFF)
set(LOCUS_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

include(GNUInstallDirs)
include(cmake/Toolchain.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Modules.cmake)

if(LOCUS_TESTS)
  enable_testing()
  add_custom_target(unit_tests)
endif()

file(GLOB_RECURSE module_lists CONFIGURE_DEPENDS src/*/CMakeLists.txt)
foreach(module_list IN LISTS module_lists)
  cmake_path(GET module_list PARENT_PATH module_dir)
  add_subdirectory(${module_dir})
endforeach()

if(LOCUS_TESTS)
  add_subdirectory(bench)
  add_subdirectory(tests/oracle)
endif()
add_subdirectory(tests/fuzz)

include(cmake/Install.cmake)
include(cmake/Packaging.cmake)
