include(CMakeDependentOption)
cmake_dependent_option(LOCUS_BPF "Build the bpf engine, which needs clang and libbpf" ON
                       "CMAKE_SIZEOF_VOID_P EQUAL 8" OFF)
if(NOT LOCUS_BPF)
  add_library(locus_bpf STATIC absent/without_bpf.cpp)
  target_link_libraries(locus_bpf PUBLIC locus_capture)
  return()
endif()

find_program(LOCUS_BPF_CLANG clang REQUIRED)
find_path(LOCUS_BPF_INCLUDE bpf/bpf_helpers.h REQUIRED)
locus_dependency(bpf bpf elf z zstd)
locus_module(bpf USES perf LINKS deps::bpf)

file(GLOB walkers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/runtime/*/chain.h
     ${PROJECT_SOURCE_DIR}/src/runtime/*/*.bpf.h *.bpf.h)
# -g gives the BTF that libbpf needs.
add_custom_command(
  OUTPUT walk_object.c
  COMMAND ${LOCUS_BPF_CLANG} --target=bpfel -mcpu=v3 -O2 -g -Wall -Wextra -I${PROJECT_SOURCE_DIR}/src
          -idirafter ${LOCUS_BPF_INCLUDE} -ffile-prefix-map=${PROJECT_SOURCE_DIR}=. -fdebug-compilation-dir=.
          -c ${CMAKE_CURRENT_SOURCE_DIR}/walk.bpf.c -o walk.bpf.o
  COMMAND ${CMAKE_COMMAND} -DINPUT=walk.bpf.o -DOUTPUT=walk_object.c -DNAME=locus_bpf_object
          -P ${PROJECT_SOURCE_DIR}/cmake/Embed.cmake
  DEPENDS walk.bpf.c tables.h ${PROJECT_SOURCE_DIR}/src/events/chain.h ${PROJECT_SOURCE_DIR}/src/events/frame_recipe.h
          ${walkers}
  VERBATIM)
target_sources(locus_bpf PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/walk_object.c)
