#include "elf/debian_package.h"

#include "base/disk_cache.h"
#include "base/text.h"
#include "elf/elf_file.h"

namespace locus::elf {
namespace {

// dh_strip names a debug file for its build ID. Other makers of .deb files publish none.
bool was_stripped_by_debhelper(const ElfFile& file) {
  ByteReader link(file.section_content(".gnu_debuglink").value_or(Bytes()));
  return file.build_id().size() > 2 && link.c_string() == file.build_id().substr(2) + ".debug";
}

std::optional<std::string> find_owning_package(std::string_view path) {
  const std::string lists = "/var/lib/dpkg/info/";
  const std::string line = fmt::format("\n{}\n", path);
  // With a merged /usr, a package may list /lib/x for what lies at /usr/lib/x.
  const std::string unmerged = path.starts_with("/usr/") ? "\n" + line.substr(5) : line;
  for (const std::string& name : list_directory(lists).value_or(std::vector<std::string>())) {
    if (!name.ends_with(".list")) continue;
    const std::string files = read_file(lists + name).value_or("");
    if (files.find(line) != std::string::npos || files.find(unmerged) != std::string::npos)
      return name.substr(0, std::min(name.find(':'), name.rfind('.')));
  }
  return std::nullopt;
}

// glibc and Python still have debug packages of the older kind.
std::string debug_package_of(const std::string& package) {
  if (package == "libc6") return "libc6-dbg";
  const std::string_view source = std::string_view(package).substr(package.starts_with("lib") ? 3 : 0);
  if (source.starts_with("python3.")) return package.substr(0, package.find('-')) + "-dbg";
  return package + "-dbgsym";
}

}  // namespace

std::optional<std::string> find_debian_debug_package(const std::string& path, const std::string& build_id) {
  if (!path.starts_with('/') || build_id.empty()) return std::nullopt;
  const auto file = ElfFile::open(path);
  if (!file || (*file)->build_id() != build_id || !was_stripped_by_debhelper(**file)) return std::nullopt;
  // The search reads the list of every package, which would take longer than the rest of a report.
  const std::string key = fmt::format("package of {} {}", path, (*file)->version());
  std::optional<std::string> package = DiskCache::of_user().load(key);
  if (!package) {
    package = find_owning_package(path);
    if (package) DiskCache::of_user().store(key, *package);
  }
  return package ? std::optional(debug_package_of(*package)) : std::nullopt;
}

}  // namespace locus::elf
