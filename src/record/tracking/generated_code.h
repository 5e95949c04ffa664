// The runtimes of one process, asked in turn, and the locations of the code that they generate.
#pragma once

#include <absl/container/btree_map.h>
#include <absl/container/flat_hash_map.h>

#include <vector>

#include "profile/writer.h"
#include "runtime/registry.h"
#include "unwind/generated_rules.h"

namespace locus::record {

using runtime::announces_runtime;

class GeneratedCode {
 public:
  // What each runtime of a parent passes on to a forked child; empty if there is nothing.
  using Inheritance = std::vector<std::any>;

  GeneratedCode(const runtime::ProcessContext& context, const Inheritance& inheritance,
                profile::Writer& writer);
  Inheritance on_fork(uint64_t time);

  void on_mapped_file(const runtime::FileMapping& file);
  void begin_sample(const events::Sample& sample);
  unwind::Step step(unwind::Cursor& cursor, unwind::Frame& frame);
  void identify(unwind::Frame& frame);
  const FrameRecipe* frame_recipe();
  // For code that no runtime can leave. Null for an import, whose process is gone.
  unwind::GeneratedRules* rules() { return rules_ ? &*rules_ : nullptr; }
  std::string_view thread_name(const events::Sample& sample);
  bool counts_allocations() const;
  std::optional<runtime::AllocatedObject> read_allocation(const events::Sample& sample);

  profile::LocationId location(const unwind::Frame& frame, profile::ImageId image, FileOffset offset);
  struct Function {
    std::vector<profile::NamedFrame> frames;
    std::optional<runtime::CodeExtent> extent;
  };
  // What is known by now of a location of the current sample.
  Function function_at(profile::LocationId location);
  profile::Names names_at(profile::LocationId location);
  // Lets the runtimes read on, and renames the locations about which they have learned more. It stops soon
  // after `deadline`, and returns whether it has more to do.
  bool refresh(uint64_t deadline);
  // Forgets the locations so far, which were in another file; but not before the runtimes have caught up.
  void begin_part(profile::Writer& writer);
  // True while it may still rename locations of the part before the present one.
  bool needs_earlier_part() const { return earlier_writer_ != nullptr; }
  // No more samples will come. It is done once refresh() returns false.
  void finish();

 private:
  struct Place {
    unwind::Frame frame;
    profile::ImageId image = 0;
    profile::LocationId id = 0;
    size_t names_hash = 0;
  };

  // The names, and the runtime that gave them.
  std::pair<std::optional<profile::Names>, runtime::Runtime*> describe(const Place& place);
  void name(size_t index);
  void find_stale_places();
  void forget_earlier_part();
  const Place* find_place(profile::LocationId location) const;
  runtime::ProcessContext keeping_warnings(runtime::ProcessContext context);

  // A runtime warns once, but each part of a recording should say why it lacks names.
  std::vector<std::string> warnings_;
  std::vector<std::unique_ptr<runtime::Runtime>> runtimes_;  // in the registry's order
  profile::Writer* writer_;
  std::optional<unwind::GeneratedRules> rules_;
  // By image, address, tag, and whether it is a return address.
  absl::flat_hash_map<std::tuple<profile::ImageId, uint64_t, uint64_t, bool>, profile::LocationId> locations_;
  std::vector<Place> places_;
  // The places before this one are of earlier parts. Those that are still in use go to `earlier_writer_`.
  size_t first_place_ = 0;
  profile::Writer* earlier_writer_ = nullptr;
  absl::btree_multimap<RuntimeAddress, size_t> places_by_address_;
  std::vector<size_t> stale_places_;
};

}  // namespace locus::record
