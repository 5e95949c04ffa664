locus_module(html USES report LINKS deps::z)
include(${PROJECT_SOURCE_DIR}/cmake/Viewer.cmake)
