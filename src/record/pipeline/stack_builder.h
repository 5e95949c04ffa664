// Turns one sample into its stack of locations: kernel frames first, then user frames, with those of a script
// among them.
#pragma once

#include <deque>

#include "record/embed/embedder.h"
#include "record/pipeline/last_stack.h"
#include "record/pipeline/pipeline.h"
#include "record/pipeline/profile_rows.h"
#include "record/tracking/process_table.h"

namespace locus::record {

class StackBuilder final : private unwind::Target {
 public:
  StackBuilder(ProcessTable& processes, Mapper& mapper, KernelSpace& kernel, ProfileRows& rows,
               const PipelineOptions& options)
      : processes_(processes),
        mapper_(mapper),
        kernel_(kernel),
        rows_(rows),
        live_(options.tracking.live),
        is_sparse_(options.tracking.is_sparse),
        notes_script_places_(options.embed),
        rules_(options.rules) {}

  // If `kept` is given, it gets the same frames.
  StackEnd build(const events::Sample& sample, TrackedProcess& process, std::vector<KeptFrame>* kept);
  // For a task that is not of the target.
  void build_kernel_part(const events::Sample& sample);
  // Of the last build(), leaf first.
  std::span<const profile::LocationId> locations() const { return locations_; }
  // Its calls in a script's source; only for --embed.
  std::span<const ScriptPlace> script_places() const { return script_places_; }
  CutCause cut_cause() const { return cut_cause_; }
  size_t script_frame_count() const { return script_.frames.size(); }
  bool lacks_script_frames() const { return script_.unread_after.has_value(); }

  // Gives the engine more rules of the images in stacks that were too deep for a copy.
  void load_rules_ahead();
  bool has_rules_to_load() const { return !deep_images_.empty(); }

 private:
  // What an unwind::Code's handle points to. It is a copy: a look at /proc after the walk may change the
  // address space.
  struct WalkedCode {
    unwind::Code code;
    std::shared_ptr<UserImage> image;
    FileOffset offset;  // of code.start
  };

  struct DeepImage {
    std::shared_ptr<UserImage> image;
    std::shared_ptr<const elf::ElfFile> file;  // the image gets another if this one is overwritten
    Vma vma;
    uint64_t frames = 1;  // in such stacks
  };

  const unwind::Code* find_code(RuntimeAddress address) override;
  const unwind::Code* find_known_code(RuntimeAddress address) override {
    return process_->space.find(address) != nullptr ? find_code(address) : nullptr;
  }
  unwind::Step step_generated(unwind::Cursor& cursor, unwind::Frame& frame) override;
  unwind::GeneratedRules* generated_rules(size_t index) override;
  bool knows_rest(const unwind::Frame& frame, size_t index) override {
    return last_ != nullptr && last_->is_shared(frame, index);
  }
  std::span<const uint64_t> frame_pointer_chain() override { return sample_->frame_pointer_chain; }
  bool resumes_frame(const unwind::Code& code, RuntimeAddress address) override;
  void on_cut(CutCause cause) override;

  LastStack* last_stack_for(const events::Sample& sample, bool keeps_frames);
  void add_native_frames(std::vector<KeptFrame>* kept);
  void remember_stack(StackEnd end);
  void add_kernel_frames(std::vector<KeptFrame>* kept);
  StackEnd find_user_frames();
  void use_precise_leaf();
  void drop_frames_of_leaf_image();
  void add_user_frame(const unwind::Frame& frame, std::vector<KeptFrame>* kept);
  void read_script_frames(StackEnd end);
  void merge_script_frames(std::vector<KeptFrame>* kept);
  bool add_missing_mapping();
  // The walk has ended at a frame of the last stack, if there is one.
  size_t new_frame_count() const {
    return frames_.size() - (last_ != nullptr && last_->has_shared_frame() ? 1 : 0);
  }
  void forget_walk();
  void follow_chain(std::span<const uint64_t> chain);
  void touch_stack() const;
  void help_engine(StackEnd end);
  void offer_rules(StackEnd end);
  GeneratedCode& runtimes();
  profile::LocationId locate(const unwind::Frame& frame);
  KeptFrame keep(const unwind::Frame& frame, profile::LocationId location);

  ProcessTable& processes_;
  Mapper& mapper_;
  KernelSpace& kernel_;
  ProfileRows& rows_;
  bool live_;
  bool is_sparse_;
  bool notes_script_places_;
  capture::RuleSink* rules_;
  std::vector<DeepImage> deep_images_;
  absl::flat_hash_map<uint32_t, LastStack> last_stacks_;  // by CPU, which bounds them

  // Of the sample in hand.
  const events::Sample* sample_ = nullptr;
  TrackedProcess* process_ = nullptr;
  RuntimeAddress user_leaf_;
  bool runtimes_told_ = false;
  CutCause cut_cause_ = CutCause::unknown;
  std::deque<WalkedCode> walked_;  // kept from sample to sample, to spare allocations
  size_t walked_count_ = 0;
  std::vector<unwind::Frame> frames_;
  runtime::ScriptStack script_;
  std::vector<ScriptPlace> script_places_;
  std::vector<RuntimeAddress> misses_;  // that the walk asked for, and no known mapping holds
  std::vector<profile::LocationId> locations_;
  LastStack* last_ = nullptr;
  std::vector<uint32_t> frame_starts_;  // in `locations_`
};

}  // namespace locus::record
