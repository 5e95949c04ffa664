// Asks dpkg's database which package holds the debug file of an installed, stripped file.
#pragma once

#include <optional>
#include <string>

namespace locus::elf {

// Nothing unless this machine has that very build at `path`, and Debian's tools have split its debug file
// off.
std::optional<std::string> find_debian_debug_package(const std::string& path, const std::string& build_id);

}  // namespace locus::elf
