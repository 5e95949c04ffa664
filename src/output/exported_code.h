// What the exports to other profilers' formats agree on.
#pragma once

#include "query/symbols.h"

namespace locus::output {

// Their readers look an address up as it stands, so a caller's is moved back into its call instruction.
inline FileOffset lookup_offset(const profile::Location& location) {
  return location.offset - (location.is_return_address && location.offset.value > 0 ? 1 : 0);
}

// The source position of one of the frames that Symbols::at() gives.
inline profile::SourceFrame source_of(const profile::Profile& profile, profile::LocationId id, size_t frame) {
  const profile::Location& location = profile.locations[id];
  return location.frame_count > 0 ? profile.frames_of(location)[frame] : profile::SourceFrame{};
}

// What Go's heap profiles call an event's values, before "_objects" and "_space"; empty for other events.
inline std::string_view heap_type_of(std::string_view event) {
  return event == "live" ? "inuse" : event == "alloc" || event == "peak" ? event : "";
}

}  // namespace locus::output
