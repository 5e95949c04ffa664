#include "output/layout.h"

#include <algorithm>
#include <numeric>

#include "base/text.h"

namespace locus::output {
namespace {

constexpr std::string_view kEllipsis = "…";
constexpr size_t kColumnGap = 2;

struct Glyph {
  size_t bytes;
  size_t cells;
};

// wcwidth() needs a locale that a container may lack. East Asian scripts and emoji take two cells.
Glyph first_glyph(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  const size_t bytes = std::min<size_t>(lead < 0xc0 ? 1 : lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4, text.size());
  uint32_t code = lead & (0x7fU >> bytes);
  for (size_t i = 1; i < bytes; ++i) code = code << 6U | (static_cast<uint8_t>(text[i]) & 0x3fU);
  const bool wide = (code >= 0x2e80 && code <= 0xd7a3) || (code >= 0xf900 && code <= 0xfaff) ||
                    (code >= 0xff01 && code <= 0xff60) || code >= 0x1f300;
  return {bytes, wide ? 2U : 1U};
}

// The length in bytes of the longest start of `text` that fits.
size_t fitting_prefix(std::string_view text, size_t width) {
  size_t at = 0;
  while (at < text.size()) {
    const Glyph glyph = first_glyph(text.substr(at));
    if (glyph.cells > width) break;
    width -= glyph.cells;
    at += glyph.bytes;
  }
  return at;
}

// Replaces what stands between outermost brackets by an ellipsis. Unbalanced text, such as
// "operator<", is left alone.
std::string collapse(std::string_view text, char open, char close) {
  std::string result;
  int depth = 0;
  size_t opened = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == close && --depth < 0) return std::string(text);
    if (text[at] == close && depth == 0)
      result += at - opened > 2 ? kEllipsis : text.substr(opened + 1, at - opened - 1);
    if (depth == 0) result += text[at];
    if (text[at] == open && depth++ == 0) opened = at;
  }
  return depth == 0 ? result : std::string(text);
}

}  // namespace

size_t display_width(std::string_view text) {
  size_t width = 0;
  while (!text.empty()) {
    const Glyph glyph = first_glyph(text);
    width += glyph.cells;
    text.remove_prefix(glyph.bytes);
  }
  return width;
}

std::string elide(std::string_view text, size_t width) {
  const size_t whole = display_width(text);
  if (whole <= width) return std::string(text);
  if (width == 0) return "";
  const size_t head = width / 2;
  std::string_view tail = text.substr(fitting_prefix(text, whole - (width - 1 - head)));
  if (display_width(tail) > width - 1 - head) tail.remove_prefix(first_glyph(tail).bytes);
  return std::string(text.substr(0, fitting_prefix(text, head))).append(kEllipsis).append(tail);
}

std::string cut_end(std::string_view text, size_t width) {
  if (display_width(text) <= width || width == 0) return elide(text, width);
  return std::string(text.substr(0, fitting_prefix(text, width - 1))).append(kEllipsis);
}

std::string shorten_function(std::string_view name, size_t width) {
  std::string text(name);
  if (display_width(text) > width) text = collapse(text, '<', '>');
  if (display_width(text) > width) text = collapse(text, '(', ')');
  return elide(text, width);
}

void write_wrapped(Sink& out, std::string_view lead, std::string_view text, size_t width) {
  const size_t indent = display_width(lead);
  const size_t room = std::max<size_t>(width, indent + 10) - indent;
  out.write(lead);
  while (display_width(text) > room) {
    const size_t fitting = fitting_prefix(text, room);
    const size_t space = text.rfind(' ', fitting);
    const size_t end = space == std::string_view::npos || space == 0 ? fitting : space;
    out.print("{}\n{}", text.substr(0, end), std::string(indent, ' '));
    text = trim(text.substr(end));
  }
  out.print("{}\n", text);
}

std::string format_share(uint64_t part, uint64_t whole) {
  if (part == 0 || whole == 0) return "0%";
  if (part == whole) return "100%";
  const double percent = 100.0 * static_cast<double>(part) / static_cast<double>(whole);
  return percent < 0.1 ? "<0.1%" : fmt::format("{:.1f}%", std::min(percent, 99.9));
}

std::string count_of(uint64_t count, std::string_view one, std::string_view many) {
  return fmt::format("{} {}", with_commas(count), count == 1 ? one : many);
}

void TextTable::add_column(std::string title, Style style) {
  styles_.push_back(style);
  rows_.front().cells.push_back(std::move(title));
}

void TextTable::add_row(const std::vector<std::string>& cells, std::string lead) {
  Row& row = rows_.emplace_back(Row{{}, std::move(lead)});
  for (const std::string& cell : cells) row.cells.push_back(printable(cell));
}

std::vector<size_t> TextTable::fit(size_t width) const {
  std::vector<size_t> widths(styles_.size());
  for (const Row& row : rows_) {
    for (size_t i = 0; i < widths.size(); ++i) {
      const size_t lead = i + 1 == widths.size() ? display_width(row.lead) : 0;
      widths[i] = std::max(widths[i], lead + display_width(row.cells[i]));
    }
  }
  // The last column is what the reader came for, so it may be three times as wide as another.
  constexpr size_t kNarrowest = 4;
  const auto claim = [&](size_t i) {
    return styles_[i] == Style::number || widths[i] <= kNarrowest
               ? 0
               : widths[i] * (i + 1 == widths.size() ? 1 : 3);
  };
  size_t total = std::accumulate(widths.begin(), widths.end(), kColumnGap * (widths.size() - 1));
  for (; total > width; --total) {
    size_t widest = 0;
    for (size_t i = 1; i < widths.size(); ++i) widest = claim(i) > claim(widest) ? i : widest;
    if (claim(widest) == 0) break;
    --widths[widest];
  }
  return widths;
}

void TextTable::write(Sink& out, size_t width) const {
  const std::vector<size_t> widths = fit(width);
  for (const Row& row : rows_) {
    std::string line;
    for (size_t i = 0; i < widths.size(); ++i) {
      const bool is_last = i + 1 == widths.size();
      const size_t room = widths[i] - (is_last ? std::min(widths[i], display_width(row.lead)) : 0);
      const std::string cell = styles_[i] == Style::function ? shorten_function(row.cells[i], room)
                               : styles_[i] == Style::chain  ? cut_end(row.cells[i], room)
                                                             : elide(row.cells[i], room);
      if (is_last) line += row.lead;
      const size_t padding = room - display_width(cell);
      if (styles_[i] == Style::number) line.append(padding, ' ');
      line += cell;
      if (!is_last) line.append(kColumnGap + (styles_[i] == Style::number ? 0 : padding), ' ');
    }
    out.print("{}\n", std::string_view(line).substr(0, line.find_last_not_of(' ') + 1));
  }
}

}  // namespace locus::output
