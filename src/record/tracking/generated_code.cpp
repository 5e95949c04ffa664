#include "record/tracking/generated_code.h"

#include <absl/hash/hash.h>

#include <algorithm>

#include "base/clock.h"
#include "process/identity.h"

namespace locus::record {
namespace {

// The bits of a tag above a runtime's own say which runtime set it.
void mark_tag(unwind::Frame& frame, size_t runtime_index) {
  if (frame.tag != 0) frame.tag += runtime_index * runtime::kTagLimit;
}

unwind::Frame as_runtime_tagged_it(unwind::Frame frame) {
  frame.handle = nullptr;
  frame.tag %= runtime::kTagLimit;
  return frame;
}

size_t hash_of(const profile::Names& names) {
  size_t hash = 0;
  for (const profile::NamedFrame& frame : names.frames)
    hash = absl::HashOf(hash, frame.function, frame.file, frame.line);
  return hash;
}

}  // namespace

GeneratedCode::GeneratedCode(const runtime::ProcessContext& context, const Inheritance& inheritance,
                             profile::Writer& writer)
    : writer_(&writer) {
  for (const runtime::RuntimeType& type : runtime::runtime_types())
    runtimes_.push_back(type.make(keeping_warnings(context)));
  for (size_t i = 0; i < inheritance.size(); ++i) runtimes_[i]->inherit(inheritance[i]);
  if (!context.live) return;
  auto memory = std::make_shared<Result<process::MemoryFile>>(process::MemoryFile::open(context.pid));
  rules_.emplace([memory](RuntimeAddress address, std::span<uint8_t> out) {
    return *memory && (*memory)->read(address, out.data(), out.size()) == out.size();
  });
}

GeneratedCode::Inheritance GeneratedCode::on_fork(uint64_t time) {
  Inheritance inheritance;
  for (const auto& runtime : runtimes_) inheritance.push_back(runtime->on_fork(time));
  return inheritance;
}

runtime::ProcessContext GeneratedCode::keeping_warnings(runtime::ProcessContext context) {
  constexpr size_t kMostKept = 4;
  context.warn = [this, warn = std::move(context.warn)](const std::string& message) {
    if (warnings_.size() < kMostKept) warnings_.push_back(message);
    warn(message);
  };
  return context;
}

void GeneratedCode::on_mapped_file(const runtime::FileMapping& file) {
  for (const auto& runtime : runtimes_) runtime->on_mapped_file(file);
  if (rules_) rules_->on_mapped_file(file.elf);
}

void GeneratedCode::begin_sample(const events::Sample& sample) {
  for (const auto& runtime : runtimes_) runtime->begin_sample(sample);
  if (rules_) rules_->begin_sample(sample.time);
}

unwind::Step GeneratedCode::step(unwind::Cursor& cursor, unwind::Frame& frame) {
  unwind::Step step;
  frame.tag = 0;
  for (size_t i = 0; i < runtimes_.size() && step.kind == unwind::Step::Kind::declined && frame.tag == 0;
       ++i) {
    step = runtimes_[i]->step(cursor, frame);
    mark_tag(frame, i);
  }
  return step;
}

void GeneratedCode::identify(unwind::Frame& frame) {
  for (size_t i = 0; i < runtimes_.size() && frame.tag == 0; ++i) {
    runtimes_[i]->identify(frame);
    mark_tag(frame, i);
  }
}

const FrameRecipe* GeneratedCode::frame_recipe() {
  for (const auto& runtime : runtimes_) {
    if (const FrameRecipe* recipe = runtime->frame_recipe()) return recipe;
  }
  return nullptr;
}

std::string_view GeneratedCode::thread_name(const events::Sample& sample) {
  for (const auto& runtime : runtimes_) {
    if (const std::string_view name = runtime->thread_name(sample); !name.empty()) return name;
  }
  return {};
}

bool GeneratedCode::counts_allocations() const {
  return std::ranges::any_of(runtimes_, &runtime::Runtime::counts_allocations);
}

std::optional<runtime::AllocatedObject> GeneratedCode::read_allocation(const events::Sample& sample) {
  for (const auto& runtime : runtimes_) {
    if (auto object = runtime->read_allocation(sample)) return object;
  }
  return std::nullopt;
}

profile::LocationId GeneratedCode::location(const unwind::Frame& frame, profile::ImageId image,
                                            FileOffset offset) {
  const auto [entry, is_new] =
      locations_.try_emplace({image, frame.address.value, frame.tag, frame.is_return_address});
  if (is_new) {
    entry->second = writer_->add_location(image, offset, frame.is_return_address, profile::FrameKind::anon);
    for (size_t i = 0; places_.size() == first_place_ && i < warnings_.size(); ++i)
      writer_->add_note(warnings_[i]);
    places_by_address_.emplace(frame.lookup_address(), places_.size());
    places_.push_back({frame, image, entry->second});
    name(places_.size() - 1);
  }
  return entry->second;
}

std::pair<std::optional<profile::Names>, runtime::Runtime*> GeneratedCode::describe(const Place& place) {
  const unwind::Frame frame = as_runtime_tagged_it(place.frame);
  for (size_t i = 0; i < runtimes_.size(); ++i) {
    if (frame.tag != 0 && place.frame.tag / runtime::kTagLimit != i) continue;
    if (auto found = runtimes_[i]->describe(frame)) return {std::move(found), runtimes_[i].get()};
  }
  return {};
}

const GeneratedCode::Place* GeneratedCode::find_place(profile::LocationId location) const {
  const auto place =
      std::partition_point(places_.begin() + static_cast<ptrdiff_t>(first_place_), places_.end(),
                           [&](const Place& each) { return each.id < location; });
  return place == places_.end() || place->id != location ? nullptr : &*place;
}

profile::Names GeneratedCode::names_at(profile::LocationId location) {
  const Place* place = find_place(location);
  const auto names = place == nullptr ? std::nullopt : describe(*place).first;
  return names.value_or(profile::Names{.kind = profile::FrameKind::anon});
}

GeneratedCode::Function GeneratedCode::function_at(profile::LocationId location) {
  const Place* place = find_place(location);
  if (place == nullptr) return {};
  auto [names, runtime] = describe(*place);
  if (!names) return {};
  return {std::move(names->frames), runtime->extent_of(as_runtime_tagged_it(place->frame))};
}

void GeneratedCode::name(size_t index) {
  Place& place = places_[index];
  profile::Names names = describe(place).first.value_or(profile::Names{.kind = profile::FrameKind::anon});
  const size_t hash = hash_of(names);
  if (place.names_hash == hash) return;
  place.names_hash = hash;
  (index < first_place_ ? earlier_writer_ : writer_)->set_names(place.id, place.image, std::move(names));
}

void GeneratedCode::find_stale_places() {
  for (size_t i = 0; i < runtimes_.size(); ++i) {
    std::vector<runtime::CodeExtent> renamed = runtimes_[i]->take_renamed();
    std::ranges::sort(renamed, {}, &runtime::CodeExtent::start);
    auto next = places_by_address_.begin();
    for (const runtime::CodeExtent& code : renamed) {
      if (next != places_by_address_.end() && next->first < code.start)
        next = places_by_address_.lower_bound(code.start);
      for (; next != places_by_address_.end() && next->first - code.start < code.size; ++next) {
        const uint64_t tag = places_[next->second].frame.tag;
        if (tag == 0 || tag / runtime::kTagLimit == i) stale_places_.push_back(next->second);
      }
    }
  }
}

bool GeneratedCode::refresh(uint64_t deadline) {
  constexpr size_t kRenamedAtOnce = 256;
  do {
    if (stale_places_.empty()) {
      bool has_more = false;
      for (const auto& runtime : runtimes_) has_more |= runtime->refresh();
      find_stale_places();
      if (!has_more && stale_places_.empty()) {
        forget_earlier_part();
        return false;
      }
    }
    for (size_t left = kRenamedAtOnce; left > 0 && !stale_places_.empty(); --left) {
      name(stale_places_.back());
      stale_places_.pop_back();
    }
  } while (now_ns() < deadline);
  return true;
}

void GeneratedCode::forget_earlier_part() {
  if (std::exchange(earlier_writer_, nullptr) == nullptr) return;
  absl::erase_if(places_by_address_, [&](const auto& entry) { return entry.second < first_place_; });
}

void GeneratedCode::begin_part(profile::Writer& writer) {
  locations_ = {};
  if (!places_.empty() && refresh(needs_earlier_part() ? UINT64_MAX : 0)) {
    earlier_writer_ = writer_;
  } else {
    for (const auto& runtime : runtimes_) runtime->forget_tags();
    places_ = {};
    places_by_address_.clear();
  }
  first_place_ = places_.size();
  writer_ = &writer;
}

void GeneratedCode::finish() {
  std::vector<RuntimeAddress> addresses;
  addresses.reserve(places_.size());
  for (const auto& entry : places_by_address_) addresses.push_back(entry.first);
  for (const auto& runtime : runtimes_) runtime->finish(addresses);
}

}  // namespace locus::record
