// Joins profiles into one. Recordings, and so their processes, stay apart; the same code becomes one.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "base/result.h"
#include "profile/model.h"

namespace locus::query {

class Merger {
 public:
  Result<void> add(const profile::Profile& part);
  profile::Profile take() { return std::move(merged_); }

 private:
  // From the IDs of a part to those of the result.
  using IdMap = std::vector<uint32_t>;

  IdMap add_events(const profile::Profile& part);
  IdMap add_images(const profile::Profile& part);
  IdMap add_locations(const profile::Profile& part, const IdMap& images);
  IdMap add_stacks(const profile::Profile& part, const IdMap& locations);
  void add_embedded(const profile::Embedded& part, const IdMap& images, const IdMap& locations);
  profile::StringId add_string(const std::string& text);
  profile::FunctionId add_function(const profile::Function& function);

  profile::Profile merged_;
  absl::flat_hash_map<std::tuple<std::string, uint64_t, uint64_t>, std::vector<profile::EventId>> events_;
  absl::flat_hash_map<std::string, profile::ImageId> images_;
  absl::flat_hash_map<std::string, profile::StringId> strings_ = {{"", 0}};
  absl::flat_hash_map<std::tuple<profile::StringId, profile::ImageId, bool, uint64_t>, profile::FunctionId>
      functions_;
  absl::flat_hash_map<std::tuple<profile::ImageId, uint64_t, bool>, profile::LocationId> locations_;
  absl::flat_hash_map<std::pair<profile::StackId, profile::LocationId>, profile::StackId> stacks_;
  absl::flat_hash_map<std::tuple<profile::ImageId, uint64_t, size_t>, uint32_t> blocks_;
};

}  // namespace locus::query
