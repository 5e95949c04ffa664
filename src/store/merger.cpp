#include "store/merger.h"

namespace locus::store {
namespace {

uint32_t moved_by(uint32_t distance, uint32_t id) { return id == profile::kNone ? id : id + distance; }

}  // namespace

void Merger::add_tasks(const profile::Profile& part, const IdMap& images) {
  const auto first_recording = static_cast<uint32_t>(merged_.recordings.size());
  const auto first_process = static_cast<uint32_t>(merged_.processes.size());
  const auto first_set = static_cast<uint32_t>(merged_.mapping_sets.size());
  for (const profile::MappingSet& set : part.mapping_sets) {
    for (profile::Mapping& mapping : merged_.mapping_sets.emplace_back(set))
      mapping.image = images[mapping.image];
  }
  merged_.recordings.insert(merged_.recordings.end(), part.recordings.begin(), part.recordings.end());
  for (profile::Process process : part.processes) {
    process.recording += first_recording;
    process.mapping_set = moved_by(first_set, process.mapping_set);
    merged_.processes.push_back(std::move(process));
  }
  for (const profile::Thread& thread : part.threads)
    merged_.threads.emplace_back(thread).process += first_process;
  for (profile::Mapping mapping : part.mappings) {
    mapping.process += first_process;
    mapping.image = images[mapping.image];
    merged_.mappings.push_back(mapping);
  }
}

void Merger::add_details(const profile::Profile& part, const IdMap& stacks, profile::ThreadId first_thread) {
  const auto first_attribute = static_cast<uint32_t>(merged_.attributes.size());
  for (profile::Attribute attribute : part.attributes) {
    attribute.key = code_.add_string(part.strings[attribute.key]);
    if (attribute.text != profile::kNone) attribute.text = code_.add_string(part.strings[attribute.text]);
    merged_.attributes.push_back(attribute);
  }
  for (const profile::SampleDetails& details : part.details) {
    merged_.details.push_back({details.first_attribute + first_attribute, details.attribute_count,
                               translate(stacks, details.second_stack),
                               moved_by(first_thread, details.second_thread), details.wait, details.block});
    if (std::optional<profile::Block>& block = merged_.details.back().block) {
      block->type = code_.add_string(part.strings[block->type]);
      block->call = translate(stacks, block->call);
    }
    std::optional<profile::Wait>& wait = merged_.details.back().wait;
    if (!wait) continue;
    wait->object_name = code_.add_string(part.strings[wait->object_name]);
    wait->call = translate(stacks, wait->call);
    wait->waker_call = translate(stacks, wait->waker_call);
  }
}

Result<void> Merger::add(const profile::Profile& part) {
  LOCUS_ASSIGN(const CodeIds ids, code_.add(part));
  const IdMap stacks = code_.add_stacks(part, ids.locations);
  code_.add_embedded(part.embedded, ids.images, ids.locations);
  const auto first_thread = static_cast<uint32_t>(merged_.threads.size());
  const auto first_details = static_cast<uint32_t>(merged_.details.size());
  add_tasks(part, ids.images);
  add_details(part, stacks, first_thread);
  for (profile::Sample sample : part.samples) {
    sample.thread += first_thread;
    sample.event = static_cast<uint16_t>(ids.events[sample.event]);
    sample.stack = translate(stacks, sample.stack);
    sample.details = moved_by(first_details, sample.details);
    merged_.samples.push_back(sample);
  }
  return {};
}

}  // namespace locus::store
