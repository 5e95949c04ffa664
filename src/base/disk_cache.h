// Keeps what is slow to work out from one run to the next, in a directory that only this user can read.
//
// An entry is checked as it is read, and belongs to one build of locus. Any trouble is a miss. Any thread may
// call these.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/byte_reader.h"

namespace locus {

class DiskCache {
 public:
  // With an empty `directory` it keeps nothing. The entries that were used longest ago go first.
  DiskCache(std::string directory, uint64_t size_limit)
      : directory_(std::move(directory)), size_limit_(size_limit) {}
  // It keeps nothing until it is opened, which is for programs and not for libraries.
  static DiskCache& of_user();
  // In LOCUS_CACHE_DIR, or else where XDG_CACHE_HOME or HOME leads.
  static void open_for_user();

  // `key` must name all that the content depends on.
  std::optional<std::string> load(std::string_view key) const;
  void store(std::string_view key, std::string_view content) const;
  // Only smaller contents are stored.
  uint64_t largest_entry() const;

 private:
  void make_room(int directory) const;

  std::string directory_;
  uint64_t size_limit_;
};

// An entry is read by the program that wrote it, so values are stored as they lie in memory.
template <typename T>
void append_value(std::string& out, const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

// For a vector or a string.
template <typename Array>
void append_array(std::string& out, const Array& values) {
  static_assert(std::is_trivially_copyable_v<typename Array::value_type>);
  append_value(out, uint64_t{values.size()});
  out.append(reinterpret_cast<const char*>(values.data()), values.size() * sizeof values[0]);
}

template <typename Array>
void read_array(ByteReader& in, Array& values) {
  const Bytes bytes = in.bytes(in.u64() * sizeof values[0]);
  values.resize(bytes.size() / sizeof values[0]);
  if (!values.empty()) std::memcpy(values.data(), bytes.data(), values.size() * sizeof values[0]);
}

}  // namespace locus
