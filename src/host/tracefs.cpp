#include "host/tracefs.h"

#include <sys/mount.h>

#include "base/text.h"
#include "host/event_catalog.h"

namespace locus::host {
namespace {

std::optional<uint64_t> number_after(std::string_view text, std::string_view label) {
  const size_t at = text.find(label);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + label.size());
  return parse_number(text.substr(0, text.find_first_of(";\n")));
}

}  // namespace

Result<UniqueFd> open_tracefs() {
  const UniqueFd context(fsopen("tracefs", FSOPEN_CLOEXEC));
  if (!context || fsconfig(context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) != 0)
    return fail_errno("cannot open tracefs");
  UniqueFd mount(fsmount(context.get(), FSMOUNT_CLOEXEC, 0));
  if (!mount) return fail_errno("cannot open tracefs");
  return mount;
}

Result<Tracepoint> find_tracepoint(std::string_view path, std::string_view field) {
  LOCUS_ASSIGN(const std::string directory, tracepoint_directory({}));
  LOCUS_ASSIGN(const std::string format, read_file(fmt::format("{}/{}/format", directory, path)));
  const auto id = number_after(format, "\nID: ");
  const auto offset = number_after(format, fmt::format(" {};\toffset:", field));
  if (!id || !offset) return fail("the tracepoint {} has no ID, or no field '{}'", path, field);
  return Tracepoint{*id, static_cast<size_t>(*offset)};
}

}  // namespace locus::host
