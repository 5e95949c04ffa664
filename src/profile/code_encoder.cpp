#include "profile/code_encoder.h"

#include <algorithm>

namespace locus::profile {

LocationId CodeEncoder::add_location(ImageId image, FileOffset offset, bool is_return_address,
                                     FrameKind kind) {
  auto& [images, offsets, returns, kinds] = locations_.add_row();
  images.delta(plus_one(image));
  uint64_t& last_offset = last_offset_[image];
  offsets.difference(offset.value - last_offset);
  last_offset = offset.value;
  returns.number(is_return_address ? 1 : 0);
  // A managed location gets its kind with its names, which say the language.
  kinds.number(static_cast<uint64_t>(kind == FrameKind::managed ? FrameKind::anon : kind));
  places_.emplace_back(plus_one(image), offset.value);
  return static_cast<LocationId>(places_.size() - 1);
}

void CodeEncoder::set_names(LocationId location, ImageId image, Names names) {
  waiting_.push_back({location, image, std::move(names)});
}

StringId CodeEncoder::intern_string(const std::string& text) {
  if (text.empty()) return 0;
  const auto [entry, is_new] = string_ids_.try_emplace(text, string_count_);
  if (is_new) {
    auto& [length, bytes] = strings_.add_row();
    length.number(text.size());
    bytes.raw(text);
    interned_bytes_ += sizeof *entry + text.size();
    ++string_count_;
  }
  return entry->second;
}

FunctionId CodeEncoder::intern_function(const FunctionKey& key) {
  const auto [entry, is_new] = function_ids_.try_emplace(key, function_count_);
  if (is_new) {
    const auto& [name, image, synthetic, start, first_line] = key;
    auto& [names, images, flags, starts, first_lines] = functions_.add_row();
    names.delta(name);
    images.delta(plus_one(image));
    flags.number((synthetic ? 1U : 0U) | (start != 0 ? 2U : 0U));
    first_lines.number(first_line);
    if (start != 0) starts.delta(start - 1);
    interned_bytes_ += sizeof *entry;
    ++function_count_;
  }
  return entry->second;
}

void CodeEncoder::encode_names() {
  std::vector<std::pair<LocationId, size_t>> by_id;
  by_id.reserve(waiting_.size());
  for (const WaitingNames& each : waiting_) by_id.emplace_back(each.location, by_id.size());
  std::ranges::sort(by_id);
  const auto is_same = [](const auto& a, const auto& b) { return a.first == b.first; };
  by_id.erase(by_id.begin(), std::unique(by_id.rbegin(), by_id.rend(), is_same).base());
  std::vector<std::tuple<std::pair<uint32_t, uint64_t>, LocationId, const WaitingNames*>> by_place;
  by_place.reserve(by_id.size());
  for (const auto& [location, index] : by_id)
    by_place.emplace_back(places_[location], location, &waiting_[index]);
  std::ranges::sort(by_place);

  // Neighbours mostly share these, which spares lookups.
  const std::string* last_name = nullptr;
  StringId name = 0;
  std::optional<FunctionKey> last_key;
  FunctionId last_function = 0;
  for (size_t row = 0; row < by_id.size(); ++row) {
    auto& [location, kind, depth, function, file, line, execution, language] = names_.add_row();
    const auto& [id, image, names] = *std::get<const WaitingNames*>(by_place[row]);
    location.delta(by_id[row].first);
    const bool is_other_language = names.kind == FrameKind::managed && names.language != kFirstLanguage;
    kind.number(is_other_language ? kManagedInOtherLanguage : static_cast<uint64_t>(names.kind));
    if (is_other_language) language.text(names.language);
    depth.number(names.frames.size());
    for (const NamedFrame& frame : names.frames) {
      const bool outermost = &frame == &names.frames.back();
      const uint64_t start = outermost && names.function_start ? plus_one(names.function_start->value) : 0;
      if (last_name == nullptr || *last_name != frame.function) name = intern_string(frame.function);
      last_name = &frame.function;
      const FunctionKey key(name, image, outermost && names.synthetic, start, frame.first_line);
      if (key != last_key) last_function = intern_function(key);
      last_key = key;
      function.delta(last_function);
      file.delta(intern_string(frame.file));
      line.delta(frame.line);
      execution.number(static_cast<uint64_t>(frame.execution));
    }
  }
  waiting_.clear();
}

void CodeEncoder::move_to(ChunkWriter& out) {
  // A program that generates code can make up names without end. Forgotten ones are stored again.
  constexpr size_t kMaxInternedBytes = size_t{16} << 20U;
  encode_names();
  locations_.move_to(out);
  strings_.move_to(out);
  functions_.move_to(out);
  names_.move_to(out);
  last_offset_.clear();
  if (interned_bytes_ > kMaxInternedBytes) {
    string_ids_.clear();
    function_ids_.clear();
    interned_bytes_ = 0;
  }
}

}  // namespace locus::profile
