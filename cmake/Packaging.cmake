# The two ways to carry locus to another machine: the targets `locus-static` and `package` (a .deb).

# The same objects as locus, but for the one that loads libdebuginfod. The linker finds this copy of it
# first, and so never takes the other from its archive.
set(debuginfod_source ${PROJECT_SOURCE_DIR}/src/elf/debuginfod.cpp)
set_source_files_properties(${debuginfod_source} TARGET_DIRECTORY locus_elf
                            PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
locus_relink(locus-static SOURCES ${debuginfod_source})
target_compile_definitions(locus-static PRIVATE LOCUS_CAN_DLOPEN=0)
set_target_properties(locus-static PROPERTIES LOCUS_STATIC ON)
# glibc warns of each function that would load a library at run time.
target_link_options(locus-static PRIVATE -static $<$<BOOL:${LOCUS_WERROR}>:LINKER:--fatal-warnings>)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/packaging/DebianLayout.cmake)
set(CPACK_PACKAGE_CONTACT "locus maintainers <maintainers@users.noreply.locus.example>")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "sampling profiler for Linux")
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
    "locus puts every sample in its exact place: the right process, file and
offset, under its whole call stack. Programs need no rebuild, no frame
pointers and no JVM flags.

This package also has liblocus, the C library that reads profiles.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# These libraries are loaded only when they are needed, so dpkg-shlibdeps does not see them.
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libdebuginfod1 | libdebuginfod1t64, libpfm4, libcurl4 | libcurl4t64, binutils")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/debian/postinst
                                       ${PROJECT_SOURCE_DIR}/packaging/debian/prerm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_SOURCE_GENERATOR "")
include(CPack)
