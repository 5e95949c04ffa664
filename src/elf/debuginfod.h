// Debug files from the servers in DEBUGINFOD_URLS. libdebuginfod is loaded only when that is set.
#pragma once

#include <memory>
#include <string>

#include "elf/elf_file.h"

namespace locus::elf {

// Null if no server has it. All calls of a process together wait for at most LOCUS_DEBUGINFOD_WAIT
// (10 s by default); after that, only files that were downloaded earlier are found.
std::shared_ptr<const ElfFile> fetch_debug_file(const std::string& build_id, const Warn& warn);

}  // namespace locus::elf
