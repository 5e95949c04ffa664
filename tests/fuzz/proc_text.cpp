// The text files of /proc. The first byte chooses the parser.
#include "base/text.h"
#include "capture/ptrace/task_files.h"
#include "host/kernel_symbols.h"
#include "host/machine.h"
#include "process/cgroups.h"
#include "process/proc_fs.h"
#include "support.h"

namespace locus::fuzz {
namespace {

void read_kallsyms(Input text) {
  const MemoryFile file(text);
  const auto start = host::read_kernel_text_start(file.path());
  const auto symbols = host::KernelSymbols::read(file.path());
  if (!symbols) return;
  symbols->address_of("schedule");
  for (uint64_t distance = 0; distance < 0x400; distance += 0x40) {
    const RuntimeAddress address = (start ? start->address : RuntimeAddress()) + distance;
    const auto symbol = symbols->function_at(address);
    require(!symbol || symbol->start <= address, "a function starts before its code");
  }
}

}  // namespace

void fuzz_proc_text(Input input) {
  if (input.empty()) return;
  const std::string_view text = as_text(input.subspan(1));
  switch (input[0]) {
    case 'm':
      for (const process::MapsEntry& entry : process::parse_maps(text))
        require(entry.start < entry.end, "a mapping is not empty");
      break;
    case 'u': {
      const std::string shown = printable(process::parse_status(text).name);
      require(valid_utf8(shown) == shown && shown.find('\x1b') == std::string::npos, "a name can be shown");
      break;
    }
    case 'c':
      process::without_child_cgroups(process::parse_cgroups(text).path);
      break;
    case 'o':
      if (const auto hierarchy = process::parse_cgroup_hierarchy(text))
        require(hierarchy->mount_point.size() < text.size(), "a mount point is part of its line");
      break;
    case 's':
      capture::parse_task_state(text);
      break;
    case 'y':
      capture::parse_blocked_call(text);
      break;
    case 'l':
      host::parse_cpu_list(text);
      break;
    case 'k':
      read_kallsyms(input.subspan(1));
      break;
    default:
      break;
  }
}

}  // namespace locus::fuzz
