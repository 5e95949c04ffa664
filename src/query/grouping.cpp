#include "query/grouping.h"

#include <algorithm>

#include "base/text.h"
#include "query/heap.h"
#include "query/labels.h"
#include "query/packages.h"
#include "query/weight.h"

namespace locus::query {

Result<std::vector<Key>> parse_keys(std::string_view list, KeyArguments& arguments) {
  std::vector<Key> keys;
  std::string all;
  for (const std::string_view name : kKeyNames)
    all.append(all.empty() ? "" : ", ").append(name).append(name == "time" ? ":STEP" : "");
  for (const std::string_view piece : split(list, ',')) {
    const std::string_view word = trim(piece);
    const size_t colon = word.find(':');
    const auto* name = std::ranges::find(kKeyNames, word.substr(0, colon));
    const auto key = static_cast<Key>(name - kKeyNames.begin());
    const bool has_argument = colon != std::string_view::npos;
    if (name == kKeyNames.end() || (key != Key::label && has_argument != (key == Key::time)))
      return fail("'{}' is not a key; the keys are {} and label:KEY", piece, all);
    if (key == Key::label && has_argument) arguments.label_keys.emplace_back(word.substr(colon + 1));
    if (key == Key::time) {
      LOCUS_ASSIGN(arguments.time_step_ns, parse_duration(word.substr(colon + 1)));
      if (arguments.time_step_ns == 0) return fail("a step of time must be above zero");
    }
    if (std::ranges::count(keys, key) == 0) keys.push_back(key);
  }
  if (keys.empty()) return fail("give one or more of {}", all);
  return keys;
}

Result<void> split_at_steps(profile::Profile& profile, uint64_t step_ns) {
  uint64_t cuts = 0;
  for (const profile::Sample& sample : profile.samples) {
    cuts += std::min(end_of(profile, sample) / step_ns - sample.time_ns / step_ns, kMostCuts + 1);
    if (cuts > kMostCuts)
      return fail("steps of {} cut the waits into over {} pieces; give a longer step",
                  format_duration(step_ns), with_commas(kMostCuts));
  }
  profile.samples = split_intervals(
      profile, [&](const profile::Sample& sample) { return (sample.time_ns / step_ns + 1) * step_ns; });
  return {};
}

Grouping::Grouping(const profile::Profile& profile, const Symbols& symbols, std::vector<Key> keys,
                   const KeyArguments& arguments)
    : profile_(profile),
      symbols_(symbols),
      keys_(std::move(keys)),
      by_cpu_(has(Key::cpu)),
      by_wait_(std::ranges::any_of(keys_, describes_wait)),
      by_type_(has(Key::type)),
      time_step_ns_(arguments.time_step_ns),
      wait_labels_(profile, symbols) {
  for (const profile::Recording& recording : profile.recordings)
    labels_.push_back(describe_labels(recording, arguments.label_keys));
  group_frames();
  group_threads();
}

bool Grouping::has(Key key) const { return std::find(keys_.begin(), keys_.end(), key) != keys_.end(); }
bool Grouping::has_frame_key() const { return std::any_of(keys_.begin(), keys_.end(), describes_frame); }
bool Grouping::has_task_key() const { return !std::all_of(keys_.begin(), keys_.end(), describes_frame); }

// Equal for frames that agree in the keys file, directory, package and language.
std::string Grouping::unit_of(SymbolId symbol, const std::string& file) const {
  return fmt::format("{}\n{}\n{}\n{}", has(Key::file) ? file : "",
                     has(Key::directory) ? directory_of(symbols_, symbol, file) : "",
                     has(Key::package) ? package_of(symbols_, symbol, file) : "",
                     has(Key::language) ? symbols_.language(symbol) : "");
}

void Grouping::group_frames() {
  // Symbol, image, whether in Java or other generated code, offset, file, line and unit.
  using Values = std::tuple<SymbolId, profile::ImageId, std::string_view, uint64_t, std::string_view,
                            uint32_t, uint32_t>;
  const bool by_line = has(Key::line);
  const bool by_address = has(Key::address);
  const bool by_symbol = by_line || by_address || has(Key::function);
  const bool by_image = has(Key::image) && !by_symbol;
  const bool by_unit = has(Key::file) || has(Key::directory) || has(Key::package) || has(Key::language);
  absl::flat_hash_map<std::string, uint32_t> units = {{unit_of(Symbols::kNowhere, ""), 0}};
  absl::flat_hash_map<std::pair<SymbolId, profile::StringId>, uint32_t> unit_ids;
  const auto unit_id = [&](SymbolId symbol, profile::StringId file) {
    const auto [entry, is_new] = unit_ids.try_emplace({symbol, file});
    if (is_new)
      entry->second = units.try_emplace(unit_of(symbol, profile_.strings[file]), units.size()).first->second;
    return entry->second;
  };
  absl::flat_hash_map<Values, uint32_t> known = {
      {{Symbols::kNowhere, profile::kNone, "", 0, "", 0, 0}, kNowhere}};
  frames_.emplace_back();
  for (profile::LocationId id = 0; id < profile_.locations.size(); ++id) {
    const profile::Location& location = profile_.locations[id];
    const std::span<const SymbolId> here = symbols_.at(id);
    first_.push_back(frame_ids_.size());
    // An address is one place, however many calls are inlined at it.
    for (size_t i = 0; i < (by_address ? 1 : here.size()); ++i) {
      const profile::SourceFrame source =
          location.frame_count > 0 ? profile_.frames_of(location)[i] : profile::SourceFrame{};
      Values values(by_symbol ? here[i] : Symbols::kNowhere, profile::kNone, "", 0, "", 0, 0);
      auto& [symbol, image, runtime, offset, file, line, unit] = values;
      if (by_unit) unit = unit_id(here[i], source.file);
      if (by_image) image = symbols_[here[i]].image;
      if (by_image && image == profile::kNone && here[i] != Symbols::kNowhere)
        runtime = symbols_.home(here[i]);
      if (by_address)
        std::tie(image, offset) = std::pair(symbols_.canonical(location.image), location.offset.value);
      if (by_line)
        std::tie(file, line) = std::pair(std::string_view(profile_.strings[source.file]), source.line);
      const auto [entry, is_new] = known.try_emplace(values, frames_.size());
      if (is_new) frames_.push_back({here[i], id, source.file, source.line});
      frame_ids_.push_back(entry->second);
    }
  }
  first_.push_back(frame_ids_.size());
}

void Grouping::group_threads() {
  using Values = std::tuple<std::string_view, profile::ProcessId, int32_t, std::string_view, std::string_view,
                            std::string_view>;
  absl::flat_hash_map<Values, uint32_t> known;
  for (profile::ThreadId id = 0; id < profile_.threads.size(); ++id) {
    const profile::Thread& thread = profile_.threads[id];
    const profile::Process& process = profile_.processes[thread.process];
    const auto text_if = [this](Key key, std::string_view text) {
      return has(key) ? text : std::string_view();
    };
    const Values values(text_if(Key::comm, thread.comm),
                        has(Key::process) || has(Key::thread) ? thread.process : 0,
                        has(Key::thread) ? thread.tid : 0, text_if(Key::container, process.container),
                        text_if(Key::host, profile_.recordings[process.recording].host),
                        text_if(Key::label, labels_[process.recording]));
    const auto [entry, is_new] = known.try_emplace(values, tasks_.size());
    if (is_new) tasks_.emplace_back();
    // A thread that was renamed goes by its last name.
    tasks_[entry->second].thread = id;
    task_of_thread_.push_back(entry->second);
  }
}

uint32_t Grouping::task_of(const profile::Sample& sample) {
  const uint32_t task = task_of_thread_[sample.thread];
  if (!by_cpu_ && !by_wait_ && !by_type_ && time_step_ns_ == 0) return task;
  const uint64_t time_ns = time_step_ns_ == 0 ? 0 : sample.time_ns / time_step_ns_ * time_step_ns_;
  const uint32_t cpu = by_cpu_ ? sample.cpu : profile::kNone;
  const auto [entry, is_new] = task_of_sample_.try_emplace(
      {task, cpu, time_ns,
       has(Key::wait) ? wait_labels_.reason(sample)
       : by_type_     ? type_of(profile_, sample)
                      : "",
       has(Key::lock) ? wait_labels_.lock(sample) : "", has(Key::waker) ? wait_labels_.waker(sample) : ""},
      tasks_.size());
  if (is_new) tasks_.push_back({tasks_[task].thread, cpu, time_ns, by_wait_ || by_type_ ? &sample : nullptr});
  return entry->second;
}

}  // namespace locus::query
