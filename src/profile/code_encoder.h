// Encodes locations and their names. Names are stored in the order of the code, in which neighbours
// share their function and file, and have lines that are close.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <tuple>
#include <vector>

#include "profile/model.h"
#include "profile/table_writer.h"

namespace locus::profile {

class CodeEncoder {
 public:
  LocationId add_location(ImageId image, FileOffset offset, bool is_return_address, FrameKind kind);
  void set_names(LocationId location, ImageId image, Names names);
  StringId intern_string(const std::string& text);
  void move_to(ChunkWriter& out);

 private:
  struct WaitingNames {
    LocationId location;
    ImageId image;
    Names names;
  };
  // Name, image, whether synthetic, start plus one, and first line.
  using FunctionKey = std::tuple<StringId, ImageId, bool, uint64_t, uint32_t>;

  void encode_names();
  FunctionId intern_function(const FunctionKey& key);

  std::vector<std::pair<uint32_t, uint64_t>> places_;  // of each location: image plus one, and offset
  absl::flat_hash_map<ImageId, uint64_t> last_offset_;
  std::deque<WaitingNames> waiting_;  // the last for a location holds
  absl::flat_hash_map<std::string, StringId> string_ids_;
  absl::flat_hash_map<FunctionKey, FunctionId> function_ids_;
  size_t interned_bytes_ = 0;
  uint32_t string_count_ = 1;
  uint32_t function_count_ = 0;

  TableWriter<TableKind::locations, 4> locations_;
  TableWriter<TableKind::strings, 2> strings_;
  TableWriter<TableKind::functions, 5> functions_;
  TableWriter<TableKind::names, 8> names_;
};

}  // namespace locus::profile
