locus_module(heap USES capture)

# It runs in other people's programs, so it gets no sanitizer. -fno-builtin keeps the compiler from turning
# its calls of the allocator into other ones. It must load under musl too, which lacks glibc's fortified functions.
add_library(locus_shim MODULE shim/sampling.c shim/sending.c shim/wrappers.c)
set_target_properties(locus_shim PROPERTIES UNITY_BUILD OFF C_VISIBILITY_PRESET hidden)
target_include_directories(locus_shim PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(locus_shim PRIVATE -O2 -fno-sanitize=all -fno-builtin -U_FORTIFY_SOURCE
                                          -fasynchronous-unwind-tables)
target_link_options(locus_shim PRIVATE -fno-sanitize=all LINKER:-z,now LINKER:--strip-debug)

add_custom_command(
  OUTPUT shim_object.c
  COMMAND ${CMAKE_COMMAND} -DINPUT=$<TARGET_FILE:locus_shim> -DOUTPUT=shim_object.c -DNAME=locus_shim_object
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS locus_shim
  VERBATIM)
target_sources(locus_heap PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/shim_object.c)
