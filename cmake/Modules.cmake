# locus_module(NAME [USES module...] [LINKS library...] [TEST_LINKS library...])
#
# Makes the current folder the static library locus_NAME, and its *_test.cpp files the program
# NAME_test. USES are other folders; scripts/lint holds the includes to docs/contributing.md.
function(locus_module name)
  cmake_parse_arguments(arg "" "" "USES;LINKS;TEST_LINKS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  file(GLOB tests CONFIGURE_DEPENDS *_test.cpp)
  list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
  list(TRANSFORM arg_USES PREPEND locus_)

  if(sources)
    add_library(locus_${name} STATIC ${sources})
    target_link_libraries(locus_${name} PUBLIC ${arg_USES} ${arg_LINKS})
  else()
    add_library(locus_${name} INTERFACE)
    target_link_libraries(locus_${name} INTERFACE ${arg_USES} ${arg_LINKS})
  endif()

  if(LOCUS_TESTS AND tests)
    locus_unit_test(${name} SOURCES ${tests} LINKS locus_${name} ${arg_TEST_LINKS})
  endif()
endfunction()

# locus_unit_test(NAME SOURCES file... LINKS library...): the program NAME_test.
function(locus_unit_test name)
  cmake_parse_arguments(arg "" "" "SOURCES;LINKS" ${ARGN})
  add_executable(${name}_test ${arg_SOURCES})
  # Optimising test bodies would take longer than running them.
  target_compile_options(${name}_test PRIVATE -O0)
  target_link_libraries(${name}_test PRIVATE ${arg_LINKS} locus_testing)
  set_target_properties(${name}_test PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/unit)
  add_dependencies(unit_tests ${name}_test)
  gtest_discover_tests(${name}_test TEST_PREFIX ${name}. DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60)
endfunction()
