# The libraries of other projects, each as a target named deps::NAME.
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)
find_package(absl REQUIRED)

# True while linking a program that takes archives in place of shared libraries: any program of a
# static build, or one with the property LOCUS_STATIC.
set(wants_archives "$<OR:$<BOOL:${LOCUS_STATIC}>,$<BOOL:$<TARGET_PROPERTY:LOCUS_STATIC>>>")

# locus_dependency(NAME LIBRARY...): libraries found by name.
function(locus_dependency name)
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  foreach(library IN LISTS ARGN)
    find_library(LOCUS_LIBRARY_${library} ${library} REQUIRED)
    set(found ${LOCUS_LIBRARY_${library}})
    cmake_path(REPLACE_FILENAME found lib${library}.a OUTPUT_VARIABLE archive)
    target_link_libraries(deps::${name} INTERFACE "$<IF:${wants_archives},${archive},${found}>")
  endforeach()
endfunction()

# Debian's CMake package of Abseil names only its shared libraries. The archives lie beside them.
function(locus_add_abseil_archives)
  get_target_property(hash_library absl::hash LOCATION)
  cmake_path(REPLACE_FILENAME hash_library "libabsl_*.a" OUTPUT_VARIABLE pattern)
  file(GLOB archives ${pattern})
  list(JOIN archives "," archives)
  foreach(container IN LISTS ARGN)
    get_target_property(shared ${container} INTERFACE_LINK_LIBRARIES)
    set_property(TARGET ${container} PROPERTY INTERFACE_LINK_LIBRARIES
                 "$<$<NOT:${wants_archives}>:${shared}>"
                 "$<${wants_archives}:-Wl,--start-group,${archives},--end-group,-latomic>")
  endforeach()
endfunction()

locus_add_abseil_archives(absl::flat_hash_map absl::flat_hash_set)
locus_dependency(zstd zstd)
locus_dependency(z z)
locus_dependency(lzma lzma)
locus_dependency(iberty iberty)
locus_dependency(elf elf z zstd)
locus_dependency(dw dw elf z zstd lzma bz2)

# Always from their archives: few runs need them, and as shared libraries they would slow the start of all.
foreach(name re2 sqlite3)
  find_library(LOCUS_ARCHIVE_${name} lib${name}.a REQUIRED)
  add_library(deps::${name} INTERFACE IMPORTED GLOBAL)
  target_link_libraries(deps::${name} INTERFACE ${LOCUS_ARCHIVE_${name}} Threads::Threads)
endforeach()
# SQLite refers to dlopen, for extensions that locus never allows, and glibc warns of that in a static program.
target_link_options(deps::sqlite3 INTERFACE "$<${wants_archives}:LINKER:--wrap=dlopen,--defsym=__wrap_dlopen=abort>")

# Debian has fmt only as a shared library, so src/base compiles it from its headers, once.
find_path(LOCUS_FMT_INCLUDE fmt/format-inl.h REQUIRED)
find_path(LOCUS_EXPECTED_INCLUDE tl/expected.hpp REQUIRED)

if(LOCUS_TESTS)
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()
