// An image that samples can fall in, with what the pipeline keeps for it.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>

#include "profile/model.h"
#include "runtime/interpreter.h"
#include "symbolize/namer.h"

namespace locus::record {

struct CodeImage {
  profile::Image description;
  // Null if nothing can name its code. Only the naming thread calls it.
  std::shared_ptr<symbolize::Namer> namer;
  std::shared_ptr<const runtime::Interpreter> interpreter;

  // Set when the image goes into the profile. In a recording that rotates, these hold for one part.
  uint32_t part = 0;
  profile::ImageId id = profile::kNone;
  // By offset * 2 + is_return_address.
  absl::flat_hash_map<uint64_t, profile::LocationId> locations;
};

}  // namespace locus::record
