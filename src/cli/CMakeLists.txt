# The commands register themselves, so they are linked as objects and not from an archive.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(locus ${sources})
target_link_libraries(locus PRIVATE locus_record locus_store_server locus_push_pyroscope locus_push_clickhouse
                      locus_pgo locus_annotate locus_html locus_sql locus_top)
set_target_properties(locus PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
# CLI11 takes long to optimise and runs once.
set_source_files_properties(main.cpp PROPERTIES COMPILE_OPTIONS -O0 SKIP_UNITY_BUILD_INCLUSION ON)
if(LOCUS_STATIC)
  target_link_options(locus PRIVATE -static)
endif()
