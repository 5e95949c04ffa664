#include "output/html/view_source.h"

#include <sys/stat.h>

#include <algorithm>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

namespace locus::output {
namespace {

constexpr size_t kLargestSource = size_t{32} << 20U;
constexpr size_t kLongestSourceLine = 200;

bool looks_like_source(std::string_view path) {
  const std::string_view name = base_name(path);
  const size_t dot = name.rfind('.');
  // The C++ library's headers have no suffix.
  if (dot == std::string_view::npos)
    return path.find("/include/c++/") != std::string_view::npos &&
           path.rfind("/../") + 1 < path.find("/c++/");
  const std::vector<std::string_view> suffixes = split(
      "c h cc cpp cxx c++ C hh hpp hxx inc inl ipp tcc s S asm rs go zig d swift m mm f F f90 F90 adb pas ml "
      "hs "
      "y l cu java kt scala js mjs cjs ts py rb lua",
      ' ');
  return std::find(suffixes.begin(), suffixes.end(), name.substr(dot + 1)) != suffixes.end();
}

}  // namespace

Result<std::vector<std::string>> read_source_lines(const std::string& path,
                                                   const std::vector<uint32_t>& lines,
                                                   uint64_t recorded_unix_ns) {
  if (!looks_like_source(path)) return fail("its name is not that of a source file");
  const Result<UniqueFd> file = open_regular_file(path);
  struct stat status {};
  if (!file || fstat(file->get(), &status) != 0)
    return fail("it was not found: run 'locus view' where the sources are");
  if (recorded_unix_ns != 0 && status.st_mtime > static_cast<int64_t>(recorded_unix_ns / kSecond))
    return fail("it has changed since the recording: record again");
  LOCUS_ASSIGN(const std::string content, read_all(file->get(), kLargestSource));

  std::vector<std::string_view> all;
  for (std::string_view rest = content; !rest.empty();) {
    all.push_back(rest.substr(0, rest.find('\n')));
    rest.remove_prefix(std::min(all.back().size() + 1, rest.size()));
  }
  std::vector<std::string> texts;
  texts.reserve(lines.size());
  for (const uint32_t line : lines) {
    std::string text(line - 1 < all.size() ? trim(all[line - 1]).substr(0, kLongestSourceLine) : "");
    std::replace(text.begin(), text.end(), '\t', ' ');
    texts.push_back(std::move(text));
  }
  return texts;
}

}  // namespace locus::output
