locus_module(query USES profile LINKS deps::re2)
# An object of its own, which the linker leaves out of liblocus.
set_source_files_properties(pattern_parser.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
