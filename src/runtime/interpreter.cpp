#include "runtime/interpreter.h"

#include <absl/hash/hash.h>
#include <fnmatch.h>

#include <algorithm>

namespace locus::runtime {

ScriptFunction::ScriptFunction(std::string its_name, std::string its_file, uint32_t its_first_line)
    : name(std::move(its_name)),
      file(std::move(its_file)),
      first_line(its_first_line),
      hash(absl::HashOf(name, file, first_line)) {}

bool matches_any(std::string_view function, std::span<const char* const> patterns) {
  // Without the suffix of a clone, as in ".cold" or ".lto_priv.0".
  const std::string name(function.substr(0, function.find('.')));
  return std::ranges::any_of(patterns,
                             [&](const char* pattern) { return fnmatch(pattern, name.c_str(), 0) == 0; });
}

void warn_of_closed_memory(const ScriptProcess& process, std::string_view language) {
  process.warn(
      fmt::format("the {} frames of PID {} are missing, since its memory may not be read\n"
                  "Run locus as root, start the program under it, or set kernel.yama.ptrace_scope to 0",
                  language, process.pid));
}

Result<void> check_word_size(const elf::ElfFile& file, std::string_view what) {
  if (file.is_64_bit() && sizeof(void*) == 8) return {};
  return fail("only a 64-bit locus reads {}, and only of 64 bits", what);
}

}  // namespace locus::runtime
