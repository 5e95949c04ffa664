locus_dependency(deflate deflate)
locus_module(elf USES arch LINKS deps::deflate deps::lzma deps::zstd deps::z ${CMAKE_DL_LIBS})
target_compile_definitions(locus_elf PRIVATE LOCUS_CAN_DLOPEN=$<NOT:$<BOOL:${LOCUS_STATIC}>>)
