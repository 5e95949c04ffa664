#include "output/annotate/annotation_material.h"

#include <algorithm>

namespace locus::output {

AnnotationMaterial::AnnotationMaterial(const profile::Profile& profile, const AnnotateOptions& options,
                                       symbolize::ImageFinder finder, Warn warn)
    : profile_(profile),
      options_(options),
      finder_(std::move(finder)),
      sysroot_(RootDir::open(options.search.sysroot).value_or(nullptr)),
      warn_(std::move(warn)) {
  for (const profile::CodeBlock& block : profile.embedded.blocks)
    embedded_blocks_[block.image].push_back(&block);
  for (const profile::CodeUse& use : profile.embedded.uses)
    used_blocks_[use.location] = &profile.embedded.blocks[use.block];
  for (const profile::Function& function : profile.functions) {
    if (function.start) function_starts_[{function.image, *function.start}] = function.name;
  }
}

void AnnotationMaterial::warn_once(const std::string& message) {
  if (warned_.insert(message).second) warn_(message);
}

const symbolize::ImageFile* AnnotationMaterial::file_of(profile::ImageId image) {
  const auto [entry, is_new] = files_.try_emplace(image);
  // What is wrong with a file matters only if the profile lacks the code, and is said then.
  if (is_new) entry->second = finder_.find(profile_.images[image], [](const std::string& /*message*/) {});
  return entry->second ? &*entry->second : nullptr;
}

const profile::CodeBlock* AnnotationMaterial::generated_code_at(profile::LocationId id) const {
  const profile::Location& location = profile_.locations[id];
  const auto used = used_blocks_.find(id);
  if (used == used_blocks_.end() || used->second->image != location.image) return nullptr;
  const profile::CodeBlock* best = used->second;
  if (!symbolize::holds_instruction(*best, location.offset)) return nullptr;
  // Excerpts overlap. The one that starts first shows a loop in one piece.
  for (const profile::CodeBlock* other : embedded_blocks_.at(location.image)) {
    if (!best->is_excerpt || other->offset > best->offset ||
        !symbolize::holds_instruction(*other, location.offset))
      continue;
    const std::string_view overlap =
        std::string_view(other->bytes).substr(static_cast<size_t>(best->offset - other->offset));
    if (best->bytes.starts_with(overlap.substr(0, best->bytes.size()))) best = other;
  }
  return best;
}

Result<const profile::CodeBlock*> AnnotationMaterial::code_at(profile::LocationId id) {
  const profile::Location& location = profile_.locations[id];
  if (location.image == profile::kNone) return nullptr;
  const profile::Image& image = profile_.images[location.image];
  const auto holds = [&](const profile::CodeBlock& block) {
    return block.image == location.image && symbolize::holds_instruction(block, location.offset);
  };
  if (image.kind == profile::ImageKind::anon) {
    if (const profile::CodeBlock* block = generated_code_at(id)) return block;
  } else {
    for (const profile::CodeBlock& block : blocks_from_files_) {
      if (holds(block)) return &block;
    }
    const symbolize::ImageFile* file = file_of(location.image);
    const Warn warn = [this](const std::string& message) { warn_once(message); };
    const profile::CodeBlock* embedded = nullptr;
    for (const profile::CodeBlock* block : embedded_blocks_[location.image]) {
      if (holds(*block) && (embedded == nullptr || block->offset < embedded->offset)) embedded = block;
    }
    // The file may have gained or lost its debug data since.
    if (embedded != nullptr && (file == nullptr || !embedded->frames.empty())) return embedded;
    if (auto block =
            file != nullptr ? symbolize::read_function_code(*file, location.offset, warn) : std::nullopt) {
      block->image = location.image;
      return &blocks_from_files_.emplace_back(std::move(*block));
    }
    if (embedded != nullptr) return embedded;
  }
  LOCUS_TRY(explain_missing_code(image));
  return nullptr;
}

Result<void> AnnotationMaterial::explain_missing_code(const profile::Image& image) {
  if (image.kind == profile::ImageKind::anon) {
    warn_once(profile_.embedded.blocks.empty()
                  ? "the profile has no generated code; record with --embed to keep it"
                  : "some generated code was gone before it could be embedded");
    return {};
  }
  if (image.kind == profile::ImageKind::kernel || image.kind == profile::ImageKind::module) {
    warn_once(fmt::format(
        "no code for {}: give --debug-dir with this build's vmlinux or module, with its code", image.path));
    return {};
  }
  constexpr std::string_view kRemedy =
      "give --debug-dir or --sysroot with the recorded file, or record with --embed";
  const auto files = elf::open_candidates({image.path, sysroot_}, image.path);
  const auto is_recorded = [&](const auto& file) {
    return image.build_id.empty() ? file->content_id() == image.content_id
                                  : file->build_id() == image.build_id;
  };
  if (image.kind == profile::ImageKind::file && !files.empty() &&
      std::none_of(files.begin(), files.end(), is_recorded)) {
    if (image.build_id.empty() && image.content_id.empty())
      return fail(
          "the profile does not say which build of {} was recorded, so its code is not shown; --no-code "
          "gives the lines",
          image.path);
    return fail("{} is of another build than the recorded file{}; {}", image.path,
                image.build_id.empty() ? "" : ", whose build ID is " + image.build_id, kRemedy);
  }
  warn_once(fmt::format("no code for {}: {}", image.path, kRemedy));
  return {};
}

std::string AnnotationMaterial::function_at(profile::ImageId image, FileOffset offset) {
  if (const auto known = function_starts_.find({image, offset}); known != function_starts_.end())
    return profile_.strings[known->second];
  const symbolize::ImageFile* file = file_of(image);
  if (file == nullptr) return "";
  const profile::Names names =
      file->namer->name(offset, false, [this](const std::string& message) { warn_once(message); });
  return names.frames.empty() ? "" : names.frames.back().function;
}

Result<UniqueFd> AnnotationMaterial::open_recorded_path(const std::string& path) const {
  if (sysroot_) {
    if (auto file = sysroot_->open_regular(path)) return file;
  }
  return open_regular_file(path);
}

// In a source folder, the longest end of the path wins.
Result<UniqueFd> AnnotationMaterial::open_source(const std::string& path) const {
  for (std::string_view tail = path; !tail.empty();
       tail.remove_prefix(std::min(tail.find('/'), tail.size() - 1) + 1)) {
    for (const std::string& directory : options_.source_dirs) {
      if (auto file = open_regular_file(fmt::format("{}/{}", directory, tail))) return file;
    }
  }
  return open_recorded_path(path);
}

uint64_t AnnotationMaterial::built_no_later_than(profile::ImageId image) {
  uint64_t recorded = 0;
  for (const profile::Recording& recording : profile_.recordings)
    recorded = std::max(recorded, recording.start_unix_ns);
  const symbolize::ImageFile* file = file_of(image);
  const uint64_t built =
      file == nullptr
          ? 0
          : open_recorded_path(file->file->name()).map(symbolize::modification_time_ns).value_or(0);
  return std::min(recorded == 0 ? UINT64_MAX : recorded, built == 0 ? UINT64_MAX : built);
}

AnnotationMaterial::Lines AnnotationMaterial::load_source(profile::ImageId image, const std::string& file) {
  Lines lines;
  bool is_newer = false;
  for (const profile::SourceText& text : profile_.embedded.sources) {
    if (text.image != image || text.file != file) continue;
    lines.insert(text.lines.begin(), text.lines.end());
    is_newer = is_newer || text.is_newer;
  }
  if (lines.empty()) {
    auto source = open_source(file).and_then(
        [&](const UniqueFd& opened) { return symbolize::read_source_file(opened, file); });
    if (!source) {
      warn_once(fmt::format("no source: {}; give its folder with --source-dir", source.error().message));
      return lines;
    }
    for (std::string& line : source->lines)
      lines.emplace_hint(lines.end(), lines.size() + 1, std::move(line));
    is_newer = source->modified_ns > built_no_later_than(image);
  }
  if (is_newer) {
    const profile::Image& built = profile_.images[image];
    warn_once(fmt::format("{} is newer than {}, so its lines may not be those that ran", file,
                          built.kind == profile::ImageKind::anon ? "the recording" : built.path));
  }
  return lines;
}

std::optional<std::string> AnnotationMaterial::source_line(profile::ImageId image, const std::string& file,
                                                           uint32_t line) {
  if (!options_.with_source || image == profile::kNone || file.empty() || line == 0) return std::nullopt;
  const auto [entry, is_new] = sources_.try_emplace({image, file});
  if (is_new) entry->second = load_source(image, file);
  const auto found = entry->second.find(line);
  return found == entry->second.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace locus::output
