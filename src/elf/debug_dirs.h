// The ELF files below the directories of --debug-dir, by build ID, whatever their names and layout.
#pragma once

#include <string>
#include <vector>

namespace locus::elf {

// Each directory is read once in a run, when first needed. A recorder has that done before samples wait.
void index_debug_dirs(const std::vector<std::string>& directories);

// Those with DWARF come first.
std::vector<std::string> paths_with_build_id(const std::string& directory, const std::string& build_id);

}  // namespace locus::elf
