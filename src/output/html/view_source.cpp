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
constexpr size_t kTabWidth = 8;
// From a function's sampled lines: to its ends at most, and what is shown if they are not found.
constexpr uint32_t kFarthest = 5000;
constexpr uint32_t kLinesAround = 3;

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
      "y l cu java kt scala js mjs cjs ts py rb php lua",
      ' ');
  return std::find(suffixes.begin(), suffixes.end(), name.substr(dot + 1)) != suffixes.end();
}

size_t indent_of(std::string_view line) { return line.find_first_not_of(' '); }

// False for lines that are often put at the margin: comments, directives, labels and the brackets of a head.
bool shows_nesting(std::string_view text) {
  const bool is_label = text.ends_with(':') && text.find_first_of(" (") == std::string_view::npos;
  return !text.empty() && !is_label && std::string_view("#/*{)").find(text[0]) == std::string_view::npos;
}

bool defines(std::string_view text, std::string_view name) {
  const auto is_word = [](unsigned char each) { return std::isalnum(each) != 0 || each == '_'; };
  const std::string_view first_word = text.substr(0, text.find_first_of(" ("));
  if (text.ends_with(';') ||
      std::ranges::count(split("if elif else for while switch return }", ' '), first_word) > 0)
    return false;
  for (size_t at = text.find(name); at != std::string_view::npos; at = text.find(name, at + 1)) {
    const size_t end = at + name.size();
    if ((at == 0 || !is_word(text[at - 1])) && (end == text.size() || !is_word(text[end]))) return true;
  }
  return false;
}

// The line with the name that encloses `inner`, or 0.
uint32_t find_head(std::span<const std::string> lines, std::string_view name, uint32_t inner) {
  size_t least_indent = SIZE_MAX;
  for (uint32_t line = inner; !name.empty() && line > inner - std::min(inner, kFarthest); --line) {
    const std::string_view text = trim(lines[line - 1]);
    if (!shows_nesting(text) || indent_of(lines[line - 1]) > least_indent) continue;
    least_indent = indent_of(lines[line - 1]);
    if (defines(text, name)) return line;
    // The end of another definition.
    if (least_indent == 0 && text.starts_with('}') && line != inner) break;
  }
  return 0;
}

}  // namespace

Result<std::vector<std::string>> read_source_lines(const std::string& path, uint64_t recorded_unix_ns) {
  if (!looks_like_source(path)) return fail("its name is not that of a source file");
  const Result<UniqueFd> file = open_regular_file(path);
  struct stat status {};
  if (!file || fstat(file->get(), &status) != 0)
    return fail("it was not found: run 'locus view' where the sources are");
  if (recorded_unix_ns != 0 && status.st_mtime > static_cast<int64_t>(recorded_unix_ns / kSecond))
    return fail("it has changed since the recording: record again");
  LOCUS_ASSIGN(const std::string content, read_all(file->get(), kLargestSource));

  std::vector<std::string> lines;
  for (std::string_view rest = content; !rest.empty();) {
    const std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(line.size() + 1, rest.size()));
    std::string& text = lines.emplace_back();
    for (const char each : line.substr(0, std::min(line.find_last_not_of(" \t\r") + 1, kLongestSourceLine)))
      text.append(each == '\t' ? kTabWidth - text.size() % kTabWidth : 1, each == '\t' ? ' ' : each);
  }
  return lines;
}

LineRange find_definition(std::span<const std::string> lines, std::string_view name, LineRange sampled) {
  const auto count = static_cast<uint32_t>(lines.size());
  if (sampled.last > count) return sampled;
  const uint32_t head = find_head(lines, name, sampled.first);
  if (head == 0)
    return {sampled.first - std::min(sampled.first - 1, kLinesAround),
            std::min(sampled.last + kLinesAround, count)};
  if (head == sampled.last && lines[head - 1].ends_with('}')) return {head, head};
  LineRange range{head, sampled.last};
  for (uint32_t line = std::max(head + 1, sampled.last); line <= std::min(count, sampled.last + kFarthest);
       ++line) {
    const std::string_view text = trim(lines[line - 1]);
    if (!shows_nesting(text)) continue;
    const bool is_outside = indent_of(lines[line - 1]) <= indent_of(lines[head - 1]);
    if (!is_outside || text.starts_with('}') || text == "end") range.last = line;
    if (is_outside) break;
  }
  return range;
}

}  // namespace locus::output
