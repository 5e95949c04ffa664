#include "base/clock.h"

#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

namespace locus {

uint64_t ticks_to_ns(uint64_t ticks) {
  return ticks * (kSecond / static_cast<uint64_t>(sysconf(_SC_CLK_TCK)));
}

int64_t monotonic_offset_of(const std::string& process) {
  const std::string directory = "/proc/" + process;
  // The file is about the namespace of its children, which after unshare() is not yet its own.
  if (read_link(directory + "/ns/time").value_or("") !=
      read_link(directory + "/ns/time_for_children").value_or(""))
    return 0;
  const std::string offsets = read_file(directory + "/timens_offsets").value_or("");
  std::string_view rest = offsets;
  rest = rest.substr(0, rest.find('\n'));
  if (take_word(rest) != "monotonic") return 0;
  const int64_t seconds = parse_number<int64_t>(take_word(rest)).value_or(0);
  return seconds * static_cast<int64_t>(kSecond) + parse_number<int64_t>(take_word(rest)).value_or(0);
}

}  // namespace locus
