// pprof's profile.proto, for any choice of stacks. Each segment of an image is a mapping at its ELF
// address, so that addresses mean the same in every process, and are the ones that objdump shows.
#pragma once

#include "output/interner.h"
#include "query/symbols.h"

namespace locus::output {

// Holds references to the profile and its symbols. Only what the samples use is written.
class PprofBuilder {
 public:
  using Label = std::pair<std::string_view, std::string_view>;

  PprofBuilder(const profile::Profile& profile, const query::Symbols& symbols);

  void add_sample_type(std::string_view type, std::string_view unit);
  void set_default_type(std::string_view type);
  void set_period(std::string_view type, std::string_view unit, uint64_t period);
  void add_comment(std::string_view comment);
  // One value for each sample type. Labels with no value are left out.
  void add_sample(profile::StackId stack, std::span<const uint64_t> values, const std::vector<Label>& labels);
  // The message, not yet compressed. Call it once.
  std::string finish(uint64_t start_unix_ns, uint64_t duration_ns);

 private:
  uint64_t text(std::string_view raw);
  std::pair<uint64_t, uint64_t> place(const profile::Location& location);
  void add_main_mapping();
  void add_location(uint32_t index);
  void add_mapping(uint32_t index);

  const profile::Profile& profile_;
  const query::Symbols& symbols_;
  std::string bytes_;
  Interner<std::string> strings_;
  Interner<profile::LocationId> locations_;
  Interner<std::tuple<query::SymbolId, profile::StringId, uint32_t>>
      functions_;  // with its file and first line
  Interner<std::pair<profile::ImageId, uint32_t>> mappings_;
};

// Whether an event gives the sample type that pprof's readers know as "cpu".
inline bool is_cpu_time(std::string_view event) {
  return event.starts_with("cpu-clock") || event.starts_with("task-clock");
}

// Readers of pprof expect it gzipped. `data` must be under 2 GiB.
Result<std::string> gzip(std::string_view data);

}  // namespace locus::output
