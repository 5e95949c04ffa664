// A profile's images, locations and stacks as rows. An ID is a hash of the content, so every host gives the
// same stack the same one.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "clickhouse/schema.h"
#include "profile/model.h"

namespace locus::push {

// It is stored, so it never changes.
uint64_t stable_hash(std::string_view bytes, uint64_t seed = 0);

// Holds a reference to the profile.
class Dictionary {
 public:
  explicit Dictionary(const profile::Profile& profile);

  uint64_t stack_id(const profile::Sample& sample);

  // For IDs that it has given.
  clickhouse::StackRow stack(uint64_t id) const;
  clickhouse::LocationRow location(uint64_t id) const;
  clickhouse::ImageRow image(uint64_t id) const { return images_.at(id); }

 private:
  uint64_t add_image(const profile::Image& image);
  clickhouse::LocationRow make_location(const profile::Location& location) const;

  const profile::Profile& profile_;
  absl::flat_hash_map<uint64_t, clickhouse::ImageRow> images_;
  absl::flat_hash_map<uint64_t, profile::LocationId> locations_;
  absl::flat_hash_map<uint64_t, profile::Sample> stacks_;  // an example of each
  // By the profile's own numbers.
  std::vector<uint64_t> image_ids_;
  std::vector<uint64_t> location_ids_;
  std::vector<uint64_t> node_hashes_;
  uint64_t generated_image_ = 0;
};

}  // namespace locus::push
