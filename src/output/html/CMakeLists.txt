locus_module(html USES annotate LINKS deps::z)
include(${PROJECT_SOURCE_DIR}/cmake/Viewer.cmake)
