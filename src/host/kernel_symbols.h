// The kernel's own list of its symbols, /proc/kallsyms, or a copy of it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/address.h"
#include "base/result.h"

namespace locus::host {

inline constexpr const char* kKallsymsPath = "/proc/kallsyms";

struct KernelSymbol {
  std::string_view name;
  std::string_view module;  // empty for the kernel itself
  RuntimeAddress start;
};

// What a kernel's offsets count from: _text, or in a list that lacks it, _stext.
struct KernelTextStart {
  RuntimeAddress address;
  std::string symbol;
};

// Reads only the start of the list, so it is quick. Fails if addresses are hidden.
Result<KernelTextStart> read_kernel_text_start(const std::string& path = kKallsymsPath);

class KernelSymbols {
 public:
  // It takes the kernel tens of milliseconds to write the list.
  static Result<KernelSymbols> read(const std::string& path = kKallsymsPath);

  // The running kernel's own, which stay until it boots again, from the disk cache if they are there.
  static Result<KernelSymbols> read_built_in();

  // The list has no sizes, so a function reaches to the next symbol.
  std::optional<KernelSymbol> function_at(RuntimeAddress address) const;
  // Of a function of the kernel itself. It searches the whole list.
  std::optional<RuntimeAddress> address_of(std::string_view name) const;

 private:
  struct Entry {
    uint64_t address = 0;
    uint32_t name = 0;  // in names_
    uint16_t module = 0;
    char type = 0;
  };
  void add_line(std::string_view line);
  std::string_view name_of(const Entry& entry) const { return names_.c_str() + entry.name; }

  std::vector<Entry> entries_;
  std::string names_;
  std::vector<std::string> modules_ = {""};
};

}  // namespace locus::host
