#include "record/embed/embed_files.h"

namespace locus::record {

void EmbeddedFiles::add_function(const Owner& owner, const symbolize::ImageFile& file, FileOffset offset,
                                 const Warn& warn) {
  const auto next = covered_until_.upper_bound({owner.image, offset});
  if (next != covered_until_.begin()) {
    const auto& [start, end] = *std::prev(next);
    if (start.first == owner.image && offset < end) return;
  }
  auto block = symbolize::read_function_code(file, offset, warn);
  if (!block) return;
  block->image = owner.image;
  FileOffset end = block->offset + block->bytes.size();
  while (!symbolize::holds_instruction(*block, end - 1)) end = end - 1;
  covered_until_[{owner.image, block->offset}] = end;

  WantedLines wanted;
  for (const profile::CodeFrame& frame : block->frames) {
    if (frame.line != 0) wanted[block->texts[frame.file]].insert(frame.line);
  }
  add_sources(owner, wanted);
  const std::lock_guard lock(mutex_);
  results_.blocks.push_back(std::move(*block));
}

void EmbeddedFiles::add_lines(const Owner& owner, const std::vector<profile::NamedFrame>& frames) {
  WantedLines wanted;
  for (const profile::NamedFrame& frame : frames) {
    if (frame.line != 0) wanted[symbolize::source_path(frame)].insert(frame.line);
  }
  add_sources(owner, wanted);
}

const Result<symbolize::SourceFile>& EmbeddedFiles::source(const Owner& owner, const std::string& path) {
  constexpr size_t kMaxCachedBytes = size_t{32} << 20U;
  static const Result<symbolize::SourceFile> kGone =
      Failure(Error{"the process ended before its files could be read", ESRCH});
  if (!owner.view) return kGone;
  const std::tuple key(owner.image, owner.view->user(), path);
  if (const auto known = cache_.find(key); known != cache_.end()) return known->second;
  if (cached_bytes_ > kMaxCachedBytes) {
    cache_.clear();
    cached_bytes_ = 0;
  }
  const auto& file = cache_.emplace(key, owner.view->read_source(path)).first->second;
  cached_bytes_ += path.size() + sizeof file;
  if (!file) return file;
  for (const std::string& line : file->lines) cached_bytes_ += line.size() + sizeof(std::string);
  return file;
}

void EmbeddedFiles::add_sources(const Owner& owner, const WantedLines& wanted) {
  constexpr uint64_t kLinesAround = 5;
  for (const auto& [path, lines] : wanted) {
    if (path.empty()) continue;
    const std::pair key(owner.image, path);
    const Result<symbolize::SourceFile>& file = source(owner, path);
    if (!file) {
      // Most programs come without their sources.
      const bool is_worth_saying = file.error().code != ENOENT && !stored_lines_.contains(key);
      const std::lock_guard lock(mutex_);
      if (is_worth_saying) results_.problems.emplace(key, file.error());
      continue;
    }
    profile::SourceText text{owner.image, path};
    absl::flat_hash_set<uint32_t>& stored = stored_lines_[key];
    for (const uint64_t line : lines) {
      const uint64_t last = std::min<uint64_t>(line + kLinesAround, file->lines.size());
      for (auto at = static_cast<uint32_t>(line - std::min(line - 1, kLinesAround)); at <= last; ++at) {
        if (stored.insert(at).second) text.lines.emplace_back(at, file->lines[at - 1]);
      }
    }
    if (text.lines.empty()) continue;
    const uint64_t built = owner.image_path.empty() ? 0 : owner.view->modification_time_ns(owner.image_path);
    text.is_newer = built != 0 && file->modified_ns > built;
    const std::lock_guard lock(mutex_);
    results_.problems.erase(key);
    results_.sources.push_back(std::move(text));
  }
}

EmbeddedFiles::Results EmbeddedFiles::take(bool at_end) {
  const std::lock_guard lock(mutex_);
  Results taken = std::exchange(results_, {});
  if (!at_end) results_.problems.swap(taken.problems);
  return taken;
}

}  // namespace locus::record
