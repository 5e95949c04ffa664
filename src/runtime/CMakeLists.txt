locus_module(runtime USES events unwind process profile)

# Every runtime in the folders below.
add_library(locus_runtimes INTERFACE)
file(GLOB runtime_lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(runtime_list IN LISTS runtime_lists)
  cmake_path(GET runtime_list PARENT_PATH folder)
  cmake_path(GET folder FILENAME name)
  target_link_libraries(locus_runtimes INTERFACE locus_${name})
  target_link_options(locus_runtimes INTERFACE LINKER:--undefined=locus_runtime_${name})
endforeach()
