# Bundles viewer/ with esbuild, and gives locus_html the result as two C++ strings.
# esbuild runs on the build machine, also in a cross build.
find_program(LOCUS_ESBUILD esbuild REQUIRED NO_CMAKE_FIND_ROOT_PATH)
file(GLOB viewer_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/viewer/src/*)

# locus_bundle(ENTRY LANGUAGE VARIABLE): esbuild itself wraps the bundle in a raw string literal.
function(locus_bundle entry language variable)
  set(source ${CMAKE_CURRENT_BINARY_DIR}/viewer_${language}.cpp)
  add_custom_command(
    OUTPUT ${source}
    COMMAND ${LOCUS_ESBUILD} ${PROJECT_SOURCE_DIR}/viewer/src/${entry} --bundle --minify --target=es2022
            --log-level=warning --outfile=${source}
            "--banner:${language}=namespace locus::output { extern const char* const ${variable} = R\"bundle("
            "--footer:${language}=)bundle\"$<SEMICOLON> }"
    DEPENDS ${viewer_sources}
    COMMENT "Bundling viewer/src/${entry}"
    VERBATIM)
  target_sources(locus_html PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
endfunction()

locus_bundle(main.ts js kViewerScript)
locus_bundle(style.css css kViewerStyle)
