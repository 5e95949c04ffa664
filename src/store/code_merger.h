// Merges the tables that describe code: events, images, strings, functions, locations and stacks. The same
// code becomes one, whichever profile it came from.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "base/result.h"
#include "profile/model.h"

namespace locus::store {

// From the IDs of a part to those of the result.
using IdMap = std::vector<uint32_t>;

inline uint32_t translate(const IdMap& ids, uint32_t id) { return id == profile::kNone ? id : ids[id]; }

// When two locations of generated code are one. Such code comes and goes at one address.
enum class GeneratedCode : uint8_t { never_same, same_place_and_names, same_names };

struct CodeIds {
  IdMap events;
  IdMap images;
  IdMap locations;
};

// Holds a reference to the result.
class CodeMerger {
 public:
  CodeMerger(profile::Profile& merged, GeneratedCode generated) : merged_(merged), generated_(generated) {}

  Result<CodeIds> add(const profile::Profile& part);
  // Adds the stacks that the part's samples use. The others map to kNone.
  IdMap add_stacks(const profile::Profile& part, const IdMap& locations);
  profile::StackId add_stack(profile::StackId caller, profile::LocationId location);
  void add_embedded(const profile::Embedded& part, const IdMap& images, const IdMap& locations);
  profile::StringId add_string(const std::string& text);
  profile::FunctionId add_function(const profile::Function& function);

 private:
  IdMap add_events(const profile::Profile& part);
  IdMap add_images(const profile::Profile& part);
  Result<IdMap> add_locations(const profile::Profile& part, const IdMap& images);
  profile::LocationId identify(const profile::Profile& part, const profile::Location& original,
                               const profile::Location& translated);

  profile::Profile& merged_;
  GeneratedCode generated_;
  absl::flat_hash_map<std::tuple<std::string, uint64_t, uint64_t, profile::Unit, bool>,
                      std::vector<profile::EventId>>
      events_;
  absl::flat_hash_map<std::string, profile::ImageId> images_;
  absl::flat_hash_map<std::string, profile::StringId> strings_ = {{"", 0}};
  absl::flat_hash_map<std::tuple<profile::StringId, profile::ImageId, bool, uint64_t, uint32_t>,
                      profile::FunctionId>
      functions_;
  absl::flat_hash_map<std::tuple<profile::ImageId, uint64_t, bool, uint32_t>, profile::LocationId> locations_;
  absl::flat_hash_map<std::vector<uint64_t>, profile::LocationId> generated_locations_;
  absl::flat_hash_map<std::pair<profile::StackId, profile::LocationId>, profile::StackId> stacks_;
  absl::flat_hash_map<std::tuple<profile::ImageId, uint64_t, size_t>, uint32_t> blocks_;
};

}  // namespace locus::store
