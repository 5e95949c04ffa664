// Adds the tables of a file's chunks to a Profile. A row is checked before it is added, so the
// profile is consistent wherever decoding stops.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>
#include <map>

#include "base/result.h"
#include "profile/columns.h"
#include "profile/format.h"
#include "profile/model.h"

namespace locus::profile {

class TableDecoder {
 public:
  // A small file can describe a vast profile. `budget` bounds the bytes that this one may take.
  TableDecoder(Profile& profile, uint64_t budget) : profile_(profile), budget_(budget) {}

  Result<void> decode_chunk(Bytes tables);
  // For a file that ends early: makes samples of the intervals that were still open there.
  void finish_open_intervals();

 private:
  static constexpr size_t kKnownColumns = 15;

  // Each is false for a table that is unsound.
  bool decode_table(uint64_t kind);
  bool recordings();
  bool progress();
  bool notes();
  bool events();
  bool images();
  bool processes();
  bool threads();
  bool mappings();
  bool mapping_ends();
  bool locations();
  bool strings();
  bool functions();
  bool names();
  bool stacks();
  bool samples();
  bool code_blocks();
  bool code_uses();
  bool source_texts();
  bool details();
  bool open_intervals();
  bool closed_intervals();
  bool shared_mappings();
  bool dispatch_locations();

  // Checks the IDs of a sample. All but that of the thread are as stored: plus one.
  bool are_known(uint64_t thread, uint64_t stack, uint64_t details) const;
  // Takes room for `count` items from the budget.
  bool afford(uint64_t count, size_t item_size);
  bool is_within(uint64_t count, uint32_t limit, std::string_view what);
  bool columns_ok() const;
  // The table's first columns. Those that the file lacks read as zeros.
  template <size_t kCount>
  auto columns() {
    return [this]<size_t... kIndex>(std::index_sequence<kIndex...>) {
      return std::tie(std::get<kIndex>(columns_)...);
    }
    (std::make_index_sequence<kCount>());
  }

  Profile& profile_;
  uint64_t budget_;
  bool over_budget_ = false;
  std::string exceeded_;  // a limit of the format
  uint64_t rows_ = 0;
  std::array<ColumnReader, kKnownColumns> columns_;
  absl::flat_hash_map<LocationId, std::vector<LocationId>> successors_;
  std::vector<uint16_t> depths_;               // by stack
  std::map<uint64_t, Sample> open_intervals_;  // by ID
  uint64_t interval_count_ = 0;
};

}  // namespace locus::profile
