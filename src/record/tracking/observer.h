// How tracking reports to the pipeline, which it otherwise knows nothing of.
#pragma once

#include "profile/writer.h"
#include "record/tracking/tracked_process.h"

namespace locus::record {

class TrackingObserver {
 public:
  virtual ~TrackingObserver() = default;

  // An event's time as the profile stores it: from the start of the recording.
  virtual uint64_t relative(uint64_t time) const = 0;
  // The file that takes samples now.
  virtual profile::Writer& writer() = 0;
  // These do nothing for a process that is not in the profile.
  virtual void update(const TrackedProcess& process) = 0;
  virtual void begin_mapping(const TrackedProcess& process, CodeMapping& mapping) = 0;
  virtual void end_mapping(const CodeMapping& mapping, uint64_t time) = 0;
};

}  // namespace locus::record
