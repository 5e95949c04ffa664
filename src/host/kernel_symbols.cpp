#include "host/kernel_symbols.h"

#include <unistd.h>

#include <algorithm>
#include <tuple>

#include "base/disk_cache.h"
#include "base/file.h"
#include "base/text.h"

namespace locus::host {
namespace {

// Passes on each line until `visit` returns false.
Result<void> read_symbol_lines(const std::string& path, size_t step,
                               const std::function<bool(std::string_view)>& visit) {
  constexpr uint64_t kMaxListSize = uint64_t{256} << 20U;
  LOCUS_ASSIGN(const UniqueFd file, open_regular_file(path));
  std::string buffer(step, '\0');
  size_t kept = 0;
  for (uint64_t total = 0; total < kMaxListSize;) {
    const ssize_t size = ::read(file.get(), buffer.data() + kept, buffer.size() - kept);
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) return fail_errno("cannot read {}", path);
    if (size == 0) break;
    total += static_cast<uint64_t>(size);
    std::string_view text(buffer.data(), kept + static_cast<size_t>(size));
    for (size_t end = text.find('\n'); end != std::string_view::npos; end = text.find('\n')) {
      if (!visit(text.substr(0, end))) return {};
      text.remove_prefix(end + 1);
    }
    kept = text.size();
    std::memmove(buffer.data(), text.data(), kept);
  }
  return {};
}

// "ffffffffc0a01000 t name\t[module]"
struct SymbolLine {
  explicit SymbolLine(std::string_view line) {
    const size_t space = line.find(' ');
    if (space == std::string_view::npos || line.size() < space + 4) return;
    address = parse_number(line.substr(0, space), 16).value_or(0);
    type = line[space + 1];
    name = line.substr(space + 3);
    if (const size_t tab = name.find("\t["); tab != std::string_view::npos && name.ends_with(']')) {
      module = name.substr(tab + 2, name.size() - tab - 3);
      name = name.substr(0, tab);
    }
  }
  uint64_t address = 0;
  char type = 0;
  std::string_view name;
  std::string_view module;
};

bool is_code_type(char type) { return type == 't' || type == 'T' || type == 'w' || type == 'W'; }

// Symbols that the linker script puts where code ends.
bool ends_code(std::string_view name) {
  return name == "_etext" || name == "_einittext" || (name.starts_with("__") && name.ends_with("text_end"));
}

}  // namespace

Result<KernelTextStart> read_kernel_text_start(const std::string& path) {
  std::optional<KernelTextStart> start;
  LOCUS_TRY(read_symbol_lines(path, 4096, [&start](std::string_view text) {
    const SymbolLine line(text);
    // Sorted by address, and _text is not after _stext.
    if (start && line.address != start->address.value) return false;
    if (line.name == "_text" || line.name == "_stext")
      start = {RuntimeAddress(line.address), std::string(line.name)};
    return !start || (start->symbol != "_text" && line.address != 0);
  }));
  if (!start) return fail("{} does not say where the kernel's code starts", path);
  if (start->address.value == 0) {
    return fail(
        "kernel addresses are hidden; run as root with kernel.kptr_restrict at most 1, or set "
        "kernel.kptr_restrict=0 and kernel.perf_event_paranoid=1");
  }
  return *start;
}

void KernelSymbols::add_line(std::string_view text) {
  const SymbolLine line(text);
  // ARM's mapping symbols and local labels lie inside functions.
  if (line.address == 0 || line.name.starts_with('$') || line.name.starts_with(".L")) return;
  if (!line.module.empty() && line.module != modules_.back()) {
    if (modules_.size() > UINT16_MAX) return;
    modules_.emplace_back(line.module);
  }
  Entry entry{line.address, 0, static_cast<uint16_t>(line.module.empty() ? 0 : modules_.size() - 1),
              line.type};
  if (is_code_type(line.type)) {
    entry.name = static_cast<uint32_t>(names_.size());
    names_.append(line.name).push_back('\0');
  }
  entries_.push_back(entry);
}

Result<KernelSymbols> KernelSymbols::read(const std::string& path) {
  KernelSymbols symbols;
  // Untouched room costs nothing, and growing would copy.
  symbols.entries_.reserve(size_t{1} << 18U);
  symbols.names_.reserve(size_t{6} << 20U);
  LOCUS_TRY(read_symbol_lines(path, size_t{64} << 10U, [&symbols](std::string_view line) {
    symbols.add_line(line);
    return true;
  }));
  // The kernel's own come sorted, and those of modules follow in no order.
  const auto by_address = [](const Entry& left, const Entry& right) { return left.address < right.address; };
  auto& entries = symbols.entries_;
  const auto unsorted = std::is_sorted_until(entries.begin(), entries.end(), by_address);
  std::sort(unsorted, entries.end(), by_address);
  std::inplace_merge(entries.begin(), unsorted, entries.end(), by_address);
  return symbols;
}

Result<KernelSymbols> KernelSymbols::read_built_in() {
  const Result<std::string> boot = read_file("/proc/sys/kernel/random/boot_id");
  const std::string key = "kernel symbols " + boot.value_or("");
  if (const auto saved = boot ? DiskCache::of_user().load(key) : std::nullopt) {
    KernelSymbols symbols;
    ByteReader in(as_bytes(*saved));
    read_array(in, symbols.entries_);
    read_array(in, symbols.names_);
    return symbols;
  }
  LOCUS_ASSIGN(KernelSymbols symbols, read());
  // Those of modules only mark where the kernel's code has ended.
  for (Entry& entry : symbols.entries_) {
    if (entry.module != 0) entry = {entry.address};
  }
  if (boot && !symbols.entries_.empty()) {
    std::string saved;
    append_array(saved, symbols.entries_);
    append_array(saved, symbols.names_);
    DiskCache::of_user().store(key, saved);
  }
  return symbols;
}

std::optional<KernelSymbol> KernelSymbols::function_at(RuntimeAddress address) const {
  const auto after = std::partition_point(entries_.begin(), entries_.end(), [address](const Entry& entry) {
    return entry.address <= address.value;
  });
  // Among aliases, a function goes before the mark of a section's start.
  const auto rank = [this](const Entry& entry) {
    const std::string_view name = name_of(entry);
    const bool is_mark = name.ends_with("text_start") || name == "_text" || name == "_stext";
    return std::tuple(ends_code(name), is_mark, !name.starts_with("__x64_sys_"), name.find_first_not_of('_'),
                      entry.type != 'T', name.size());
  };
  const Entry* best = nullptr;
  for (auto alias = after; alias != entries_.begin() && (--alias)->address == std::prev(after)->address;) {
    if (is_code_type(alias->type) && (best == nullptr || rank(*alias) < rank(*best))) best = &*alias;
  }
  if (best == nullptr || ends_code(name_of(*best))) return std::nullopt;
  return KernelSymbol{name_of(*best), modules_[best->module], RuntimeAddress(best->address)};
}

std::optional<RuntimeAddress> KernelSymbols::address_of(std::string_view name) const {
  for (const Entry& entry : entries_) {
    if (is_code_type(entry.type) && entry.module == 0 && name_of(entry) == name)
      return RuntimeAddress(entry.address);
  }
  return std::nullopt;
}

}  // namespace locus::host
