// The keys that a report groups by. Some describe a frame and others a sample; each combination of
// values gets a small number, so that counting needs no text.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <array>

#include "query/wait_labels.h"

namespace locus::query {

enum class Key : uint8_t {
  function,
  image,
  line,
  file,
  directory,
  package,
  language,
  address,
  comm,
  process,
  thread,
  cpu,
  container,
  host,
  label,
  time,
  type,
  wait,
  lock,
  waker
};

inline constexpr std::array<std::string_view, 20> kKeyNames = {
    "function", "image", "line",    "file",   "directory", "package",   "language",
    "address",  "comm",  "process", "thread", "cpu",       "container", "host",
    "label",    "time",  "type",    "wait",   "lock",      "waker"};

constexpr bool describes_frame(Key key) { return key <= Key::address; }
constexpr bool describes_wait(Key key) { return key >= Key::wait; }

// What follows the colon of a key.
struct KeyArguments {
  std::vector<std::string> label_keys;  // with none, Key::label stands for all labels
  uint64_t time_step_ns = 0;
};

// From "comm,label:env,time:1s,function".
Result<std::vector<Key>> parse_keys(std::string_view list, KeyArguments& arguments);

// Cuts intervals where one step of time ends and the next begins.
Result<void> split_at_steps(profile::Profile& profile, uint64_t step_ns);

// One of the frames in a group, which stands for all as far as the keys go.
struct FrameGroup {
  SymbolId symbol = Symbols::kNowhere;
  profile::LocationId location = profile::kNone;
  profile::StringId file = 0;
  uint32_t line = 0;
};

// The same for samples.
struct TaskGroup {
  profile::ThreadId thread = 0;
  uint32_t cpu = profile::kNone;
  uint64_t time_ns = 0;                      // the start of its step
  const profile::Sample* example = nullptr;  // set only with Key::type, or a key that describes waits
};

// Holds references to the profile and its symbols.
class Grouping {
 public:
  Grouping(const profile::Profile& profile, const Symbols& symbols, std::vector<Key> keys,
           const KeyArguments& arguments = {});

  const profile::Profile& profile() const { return profile_; }
  const Symbols& symbols() const { return symbols_; }
  const std::vector<Key>& keys() const { return keys_; }
  bool has(Key key) const;
  bool has_frame_key() const;
  bool has_task_key() const;
  uint64_t time_step_ns() const { return time_step_ns_; }
  bool has_wait_key() const { return by_wait_; }
  const WaitLabels& wait_labels() const { return wait_labels_; }

  // The group of each frame at a location, innermost first. Without a frame key there is only kNowhere.
  std::span<const uint32_t> frames_at(profile::LocationId location) const {
    return std::span(frame_ids_).subspan(first_[location], first_[location + 1] - first_[location]);
  }
  static constexpr uint32_t kNowhere = 0;
  uint32_t leaf_of(const profile::Sample& sample) const {
    return sample.stack == profile::kNone ? kNowhere
                                          : frames_at(profile_.stacks[sample.stack].location).front();
  }
  const std::vector<FrameGroup>& frames() const { return frames_; }

  uint32_t task_of(const profile::Sample& sample);
  const std::vector<TaskGroup>& tasks() const { return tasks_; }
  const std::string& labels_of(uint32_t recording) const { return labels_[recording]; }

 private:
  void group_frames();
  std::string unit_of(SymbolId symbol, const std::string& file) const;
  void group_threads();

  const profile::Profile& profile_;
  const Symbols& symbols_;
  std::vector<Key> keys_;
  bool by_cpu_;
  bool by_wait_;
  bool by_type_;
  uint64_t time_step_ns_;
  WaitLabels wait_labels_;
  std::vector<std::string> labels_;  // by recording
  std::vector<FrameGroup> frames_;
  std::vector<uint32_t> frame_ids_;
  std::vector<size_t> first_;
  std::vector<TaskGroup> tasks_;
  std::vector<uint32_t> task_of_thread_;  // leaving CPUs and waits aside
  // By that, the CPU, the time, and the labels of the reason or the type, the lock and the waker.
  absl::flat_hash_map<
      std::tuple<uint32_t, uint32_t, uint64_t, std::string_view, std::string_view, std::string_view>,
      uint32_t>
      task_of_sample_;
};

}  // namespace locus::query
