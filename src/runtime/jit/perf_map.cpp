#include "runtime/jit/perf_map.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace locus::runtime {
namespace {

constexpr size_t kMapBlockSize = size_t{32} << 10U;
constexpr size_t kMaxLineSize = size_t{16} << 10U;  // a longer name is cut
constexpr size_t kRememberedBytes = 128;

std::string_view without_decoration(std::string_view line) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (line.starts_with(kByteOrderMark)) line.remove_prefix(kByteOrderMark.size());
  return trim(line);
}

std::optional<MapSymbol> parse_map_line(std::string_view line) {
  const std::optional<uint64_t> start = parse_number(take_word(line), 16);
  const std::optional<uint64_t> size = parse_number(take_word(line), 16);
  const std::string_view name = trim(line);
  if (!start || !size || *size > UINT64_MAX - *start) return std::nullopt;
  if (name.empty() || name.find('\0') != std::string_view::npos) return std::nullopt;
  return MapSymbol{RuntimeAddress(*start), *size, name};
}

std::string describe_bad_line(uint64_t number, std::string_view line) {
  constexpr size_t kShownBytes = 40;
  if (number == 1 && (line.starts_with("\xff\xfe") || line.starts_with("\xfe\xff")))
    return "it is in UTF-16; save it as UTF-8";
  return fmt::format(
      "line {} ('{}{}') is not of the form START SIZE NAME, with both numbers in hexadecimal; all such lines "
      "were skipped",
      number, printable(line.substr(0, kShownBytes)), line.size() > kShownBytes ? "..." : "");
}

}  // namespace

void PerfMap::restart(UniqueFd file) {
  PerfMap fresh(std::move(file));
  // Each writing adds all its names again.
  if (names_.size() < kMaxFileSize / 4 && !is_full()) {
    fresh.pieces_ = std::move(pieces_);
    fresh.names_ = std::move(names_);
  }
  fresh.wanted_ = std::move(wanted_);
  *this = std::move(fresh);
}

void PerfMap::limit(uint64_t certain_size, uint64_t size) {
  certain_size_ = certain_size;
  size_limit_ = size;
}

bool PerfMap::read_more(uint64_t budget, const OnSymbol& on_symbol) {
  if (position_ >= size_limit_) return false;
  const bool rewritten = was_rewritten();
  if (rewritten) restart(std::move(file_));
  const uint64_t start = position_;
  std::array<char, kMapBlockSize> block;  // NOLINT(*-member-init): the read fills it
  while (position_ - start < budget && !is_full()) {
    const uint64_t until = position_ < certain_size_ ? certain_size_ : size_limit_;
    const auto wanted = static_cast<size_t>(std::min<uint64_t>(block.size(), until - position_));
    const size_t size = read_at(file_.get(), position_, block.data(), wanted).value_or(0);
    if (size == 0) break;
    const std::string_view text(block.data(), size);
    take_text(text, on_symbol);
    last_bytes_ = text.substr(size - std::min(size, kRememberedBytes));
    position_ += size;
  }
  if (const auto last = parse_map_line(without_decoration(open_line_));
      last && on_symbol && position_ != start)
    on_symbol(*last);
  return rewritten || position_ != start;
}

// Some runtimes write the whole file again each time that they are asked, and some empty it.
bool PerfMap::was_rewritten() const {
  if (last_bytes_.empty()) return false;
  std::array<char, kRememberedBytes> now{};
  const Result<size_t> size =
      read_at(file_.get(), position_ - last_bytes_.size(), now.data(), last_bytes_.size());
  return size && std::string_view(now.data(), *size) != last_bytes_;
}

void PerfMap::take_text(std::string_view text, const OnSymbol& on_symbol) {
  while (!text.empty()) {
    const auto end = static_cast<size_t>(
        std::ranges::find_if(text, [](char each) { return each == '\n' || each == '\r'; }) - text.begin());
    open_line_.append(text.substr(0, std::min(end, kMaxLineSize - open_line_.size())));
    if (end == text.size()) return;
    take_line(without_decoration(open_line_), on_symbol);
    if (!after_return_ || text[end] == '\r' || !open_line_.empty()) ++lines_;
    after_return_ = text[end] == '\r';
    open_line_.clear();
    text.remove_prefix(end + 1);
  }
}

bool PerfMap::overlaps_known(const MapSymbol& symbol) const {
  const auto after = pieces_.lower_bound(symbol.start.value + symbol.size);
  return after != pieces_.begin() && std::prev(after)->second.end > symbol.start.value;
}

bool PerfMap::is_wanted(const MapSymbol& symbol) const {
  if (!wanted_) return true;
  const auto next = std::ranges::lower_bound(*wanted_, symbol.start);
  return next != wanted_->end() && *next - symbol.start < symbol.size;
}

void PerfMap::take_line(std::string_view line, const OnSymbol& on_symbol) {
  if (line.empty() || line.starts_with('#')) return;
  if (const std::optional<MapSymbol> symbol = parse_map_line(line)) {
    has_symbols_ = true;
    if (symbol->size == 0 || !is_wanted(*symbol) || (position_ >= certain_size_ && overlaps_known(*symbol)))
      return;
    add(*symbol);
    if (on_symbol) on_symbol(*symbol);
  } else if (first_bad_line_.empty()) {
    first_bad_line_ = describe_bad_line(lines_ + 1, line);
  }
}

void PerfMap::add(const MapSymbol& symbol) {
  const uint64_t start = symbol.start.value;
  const uint64_t end = start + symbol.size;
  // Older symbols keep what lies outside the new one.
  for (const uint64_t cut : {start, end}) {
    auto before = pieces_.lower_bound(cut);
    if (before == pieces_.begin() || (--before)->second.end <= cut) continue;
    const Piece rest = before->second;
    before->second.end = cut;
    pieces_.emplace(cut, rest);
  }
  pieces_.erase(pieces_.lower_bound(start), pieces_.lower_bound(end));
  pieces_.emplace(start, Piece{end, symbol.start, symbol.size, static_cast<uint32_t>(names_.size()),
                               static_cast<uint32_t>(symbol.name.size())});
  names_ += symbol.name;
}

std::optional<MapSymbol> PerfMap::find(RuntimeAddress address) const {
  auto found = pieces_.upper_bound(address.value);
  if (found != pieces_.begin() && (--found)->second.end > address.value) {
    const Piece& piece = found->second;
    return MapSymbol{piece.symbol_start, piece.symbol_size,
                     std::string_view(names_).substr(piece.name_start, piece.name_size)};
  }
  // A last line without its newline may be cut, so it never replaces a whole one.
  const std::optional<MapSymbol> last = parse_map_line(without_decoration(open_line_));
  if (last && address - last->start < last->size) return last;
  return std::nullopt;
}

std::string PerfMap::problem() const {
  if (is_full()) return fmt::format("it is too large, and only its first {} MiB were read", position_ >> 20U);
  // A last line without its newline may be cut, and is held against the file only if there is no other.
  const std::string_view last = without_decoration(open_line_);
  if (first_bad_line_.empty() && !has_symbols_ && !last.empty() && !last.starts_with('#') &&
      !parse_map_line(last))
    return describe_bad_line(lines_ + 1, last);
  return first_bad_line_;
}

}  // namespace locus::runtime
