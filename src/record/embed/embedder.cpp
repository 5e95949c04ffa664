#include "record/embed/embedder.h"

#include "base/clock.h"

namespace locus::record {
namespace {

// A process may change its user or its root, and a view keeps a container's files mounted.
constexpr uint64_t kViewRefreshTime = kSecond / 2;
constexpr uint64_t kViewKeepTime = 2 * kSecond;

constexpr uint64_t kLargestGeneratedFunction = uint64_t{4} << 20U;
constexpr size_t kMaxRememberedCode = size_t{64} << 20U;

}  // namespace

std::shared_ptr<const ProcessView> Embedder::view_of(const TrackedProcess& process, int32_t tid) {
  RecentView& recent = views_[process.id];
  if (const uint64_t now = now_ns(); now > recent.time + kViewRefreshTime)
    recent = {ProcessView::of(process.sighted(tid)).value_or(recent.view), now};
  return recent.view;
}

void Embedder::on_sample(const events::Sample& sample, TrackedProcess& process, profile::LocationId leaf) {
  if (leaf >= is_done_.size()) is_done_.resize(size_t{leaf} + 1);
  if (is_done_[leaf]) return;
  const CodeMapping* mapping = process.space.find(sample.ip);
  if (mapping == nullptr || mapping->payload.image->id == profile::kNone) return;
  is_done_[leaf] = true;
  const UserImage& image = *mapping->payload.image;
  if (image.is_generated()) return embed_generated(sample, process, *mapping, leaf);
  if (!image.elf || !image.namer) return;

  const FileOffset offset = mapping->offset_of(sample.ip);
  run_later_(image.id, offset,
             [files = files_, offset,
              owner = EmbeddedFiles::Owner{image.id, image.description.path, view_of(process, sample.tid)},
              file = symbolize::ImageFile{image.elf, image.description.segments, {}, image.namer}](
                 const Warn& warn) { files->add_function(owner, file, offset, warn); });
}

void Embedder::embed_generated(const events::Sample& sample, TrackedProcess& process,
                               const CodeMapping& mapping, profile::LocationId leaf) {
  if (!process.generated) return;
  GeneratedCode::Function function = process.generated->function_at(leaf);
  // A runtime may tell of its code long after that has started to run.
  if (function.frames.empty()) unnamed_.push_back(leaf);
  // The interpreter's code says nothing of the method that it runs.
  if (function.frames.empty() || function.frames[0].execution != profile::Execution::interpreted) {
    if (const auto block = copy_code(sample, process, mapping, function.extent))
      writer_.add_code_use({leaf, *block});
  }
  if (!function.frames.empty())
    embed_lines(sample, process, mapping.payload.image->id, std::move(function.frames));
}

void Embedder::on_script_sample(const events::Sample& sample, TrackedProcess& process,
                                const ScriptPlace& place, bool is_leaf) {
  if (place.location >= is_done_.size()) is_done_.resize(size_t{place.location} + 1);
  if (is_done_[place.location]) return;
  is_done_[place.location] = true;
  const runtime::Range code = place.frames[0].code;
  if (const CodeMapping* mapping = is_leaf && code.size != 0 ? process.space.find(sample.ip) : nullptr) {
    if (const auto block = copy_code(sample, process, *mapping, {{RuntimeAddress(code.start), code.size}}))
      writer_.add_code_use({place.location, *block});
  }
  std::vector<profile::NamedFrame> frames;
  for (const runtime::ScriptFrame& frame : place.frames)
    frames.push_back({.file = frame.function->file, .line = frame.line});
  embed_lines(sample, process, place.image, std::move(frames));
}

void Embedder::embed_lines(const events::Sample& sample, TrackedProcess& process, profile::ImageId image,
                           std::vector<profile::NamedFrame> frames) {
  run_later_(image, FileOffset(),
             [files = files_, frames = std::move(frames),
              owner = EmbeddedFiles::Owner{image, "", view_of(process, sample.tid)}](const Warn& /*warn*/) {
               files->add_lines(owner, frames);
             });
}

std::optional<uint32_t> Embedder::copy_code(const events::Sample& sample, const TrackedProcess& process,
                                            const CodeMapping& mapping,
                                            std::optional<runtime::CodeExtent> extent) {
  const auto memory = process::MemoryFile::open(sample.tid);
  if (!memory || !process::confirm(process.sighted(sample.tid))) return std::nullopt;
  const bool is_sound = extent && sample.ip - extent->start < extent->size &&
                        extent->start >= mapping.start && extent->size <= kLargestGeneratedFunction;
  const RuntimeAddress start = is_sound ? extent->start : sample.ip;
  profile::CodeBlock block{
      .image = mapping.payload.image->id, .offset = mapping.offset_of(start), .is_excerpt = !is_sound};
  const auto size =
      static_cast<size_t>(std::min(is_sound ? extent->size : symbolize::kExcerptSize, mapping.end - start));
  const auto read = [&](RuntimeAddress address, size_t count) {
    std::string bytes(count, '\0');
    bytes.resize(memory->read(address, bytes.data(), count).value_or(0));
    return bytes;
  };

  const FileOffset offset = mapping.offset_of(sample.ip);
  if (const auto next = copies_.upper_bound({block.image, block.offset}); next != copies_.begin()) {
    const auto& [id, copy] = std::prev(next)->second;
    const bool fits = is_sound ? copy.offset == block.offset && copy.bytes.size() == size : copy.is_excerpt;
    if (copy.image == block.image && fits && symbolize::holds_instruction(copy, offset)) {
      constexpr size_t kCompared = 8;
      const std::string old = copy.bytes.substr(static_cast<size_t>(offset - copy.offset), kCompared);
      if (read(sample.ip, old.size()) == old) return id;
    }
  }
  block.bytes = read(start, size);
  if (!symbolize::holds_instruction(block, offset)) return std::nullopt;
  if ((copied_bytes_ += block.bytes.size()) > kMaxRememberedCode) {
    copies_.clear();
    copied_bytes_ = 0;
  }
  const uint32_t id = writer_.add_code_block(block);
  const std::pair key(block.image, block.offset);
  copies_[key] = {id, std::move(block)};
  return id;
}

void Embedder::store(bool at_end) {
  const EmbeddedFiles::Results results = files_->take(at_end);
  for (const profile::CodeBlock& block : results.blocks) writer_.add_code_block(block);
  for (const profile::SourceText& source : results.sources) writer_.add_source_text(source);
  // One warning for each kind of trouble, so that a common one hides no other.
  std::map<int, std::pair<std::string, size_t>> first_and_count;
  for (const auto& [file, error] : results.problems) {
    auto& [first, count] = first_and_count[error.code];
    if (count++ == 0) first = fmt::format("{}: {}", file.second, error.message);
  }
  for (const auto& kind : first_and_count) {
    const auto& [first, count] = kind.second;
    warn_(fmt::format("--embed left out {}{}; give 'locus annotate' a copy with --source-dir", first,
                      count == 1 ? "" : fmt::format(" (and {} more)", count - 1)));
  }
  for (const profile::LocationId location : std::exchange(unnamed_, {})) is_done_[location] = false;
  const uint64_t now = now_ns();
  absl::erase_if(views_, [&](const auto& recent) { return now > recent.second.time + kViewKeepTime; });
}

}  // namespace locus::record
