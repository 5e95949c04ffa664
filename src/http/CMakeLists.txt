locus_module(http USES base LINKS ${CMAKE_DL_LIBS})

# libcurl brings thirty libraries with it, so only its headers are used here, and it is loaded on first use. A static
# program gets a copy of the one file that does so; the linker finds that copy before the archive's.
find_path(LOCUS_CURL_INCLUDE curl/curl.h REQUIRED)
target_include_directories(locus_http SYSTEM PUBLIC ${LOCUS_CURL_INCLUDE})
target_compile_definitions(locus_http PRIVATE LOCUS_CAN_DLOPEN=$<NOT:$<BOOL:${LOCUS_STATIC}>>)
target_sources(locus_http INTERFACE
               "$<$<BOOL:$<TARGET_PROPERTY:LOCUS_STATIC>>:${CMAKE_CURRENT_SOURCE_DIR}/libcurl.cpp>")
set_source_files_properties(libcurl.cpp DIRECTORY . ${PROJECT_SOURCE_DIR} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
