#include "push/pyroscope/labels.h"

#include <algorithm>
#include <cctype>

#include "base/text.h"

namespace locus::push {
namespace {

// Pyroscope's defaults. Of its 30 labels, three go to __name__, process and container.
constexpr size_t kMaxRecordingLabels = 27;
constexpr size_t kMaxLabelName = 1024;
constexpr size_t kMaxLabelValue = 2048;

std::string label_name(std::string_view key) {
  std::string name = plain_name(key);
  // Two underscores start the server's own labels, and a recording's label would hide a sample's.
  if (name.empty() || std::isdigit(name[0]) != 0 || name.starts_with("__") || name == "process" ||
      name == "container")
    name.insert(0, "label_");
  return name.substr(0, kMaxLabelName);
}

}  // namespace

std::string plain_name(std::string_view text) {
  std::string name(text);
  std::replace_if(
      name.begin(), name.end(), [](uint8_t each) { return std::isalnum(each) == 0; }, '_');
  return name;
}

std::string label_value(std::string_view text) {
  std::string value = valid_utf8(text);
  if (value.size() <= kMaxLabelValue) return value;
  size_t size = kMaxLabelValue;
  while ((static_cast<uint8_t>(value[size]) & 0xc0U) == 0x80) --size;
  return value.substr(0, size);
}

std::vector<profile::Label> recording_labels(const profile::Recording& recording,
                                             const std::vector<profile::Label>& added, const Warn& warn) {
  std::vector<profile::Label> labels = {{"service_name", "locus"}};
  const auto add = [&](const profile::Label& given) {
    if (given.value.empty()) return;
    profile::Label label{label_name(given.key), label_value(given.value)};
    const auto same = std::find_if(labels.begin(), labels.end(),
                                   [&](const profile::Label& each) { return each.key == label.key; });
    if (same != labels.end()) {
      *same = std::move(label);
    } else if (labels.size() < kMaxRecordingLabels) {
      labels.push_back(std::move(label));
    } else {
      warn(fmt::format("leaving out the label {}: Pyroscope takes no more labels", label.key));
    }
  };
  add({"host", recording.host});
  std::for_each(recording.labels.begin(), recording.labels.end(), add);
  std::for_each(added.begin(), added.end(), add);
  return labels;
}

std::string process_label(const profile::Process& process) {
  // The kernel makes ever new workers, with names like "kworker/u16:3".
  return process.name.starts_with("kworker/") ? "kworker" : label_value(process.name);
}

}  // namespace locus::push
