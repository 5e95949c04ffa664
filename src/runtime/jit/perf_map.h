// A perf-PID.map file, read as it grows: lines of "START SIZE name", both numbers in hexadecimal.
// It has no times, so where two lines cover an address the later one wins.
#pragma once

#include <absl/container/btree_map.h>

#include <functional>
#include <optional>
#include <string>

#include "base/address.h"
#include "base/file.h"

namespace locus::runtime {

struct MapSymbol {
  RuntimeAddress start;
  uint64_t size = 0;
  std::string_view name;  // valid until the next read
};

class PerfMap {
 public:
  static constexpr uint64_t kMaxFileSize = uint64_t{128} << 20U;
  static constexpr size_t kMaxFunctions = size_t{1} << 21U;

  using OnSymbol = std::function<void(const MapSymbol&)>;

  explicit PerfMap(UniqueFd file) : file_(std::move(file)) {}

  // Goes on with another file. The names so far hold until its lines replace them, since their code may live
  // on.
  void restart(UniqueFd file);
  // Reads no further than `size`. A line after `certain_size` may be too late, and replaces no other.
  void limit(uint64_t certain_size, uint64_t size);
  // From now on, lines that cover none of these addresses are skipped. They are in rising order.
  void keep_only(std::vector<RuntimeAddress> addresses) { wanted_ = std::move(addresses); }
  const UniqueFd& file() const { return file_; }
  uint64_t position() const { return position_; }

  // Reads about `budget` more bytes at most. True if there were any. `on_symbol` sees each whose name may be
  // new.
  bool read_more(uint64_t budget, const OnSymbol& on_symbol = {});
  std::optional<MapSymbol> find(RuntimeAddress address) const;
  // What was wrong with the file so far, as the end of a sentence about it, or "".
  std::string problem() const;

 private:
  struct Piece {
    uint64_t end = 0;
    RuntimeAddress symbol_start;
    uint64_t symbol_size = 0;
    uint32_t name_start = 0;
    uint32_t name_size = 0;
  };

  bool is_full() const { return position_ >= kMaxFileSize || pieces_.size() >= kMaxFunctions; }
  bool was_rewritten() const;
  void take_text(std::string_view text, const OnSymbol& on_symbol);
  bool overlaps_known(const MapSymbol& symbol) const;
  void take_line(std::string_view line, const OnSymbol& on_symbol);
  bool is_wanted(const MapSymbol& symbol) const;
  void add(const MapSymbol& symbol);

  UniqueFd file_;
  uint64_t position_ = 0;
  uint64_t certain_size_ = UINT64_MAX;
  uint64_t size_limit_ = UINT64_MAX;
  std::string last_bytes_;  // those before `position_`
  std::string open_line_;   // its end has not been written
  uint64_t lines_ = 0;
  bool after_return_ = false;                // the last line ended with CR, so an LF next belongs to it
  std::string first_bad_line_;               // what is wrong with it
  absl::btree_map<uint64_t, Piece> pieces_;  // by start; they do not overlap
  std::string names_;
  std::optional<std::vector<RuntimeAddress>> wanted_;
  bool has_symbols_ = false;
};

}  // namespace locus::runtime
