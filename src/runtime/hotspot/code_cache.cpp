#include "runtime/hotspot/code_cache.h"

#include <algorithm>

#include "base/clock.h"

namespace locus::runtime::hotspot {
namespace {

constexpr size_t kMaxCachedBlobs = 65536;
constexpr uint64_t kLargestBlob = uint64_t{64} << 20U;
constexpr int64_t kLargestFrameWords = 1 << 20;

BlobKind kind_of_blob(std::string_view name) {
  if (name == "nmethod" || name == "native nmethod") return BlobKind::method;
  if (name == "Interpreter") return BlobKind::interpreter;
  if (name == "vtable chunks" || name == "InlineCacheBuffer" || name == "MethodHandles adapters" ||
      name.starts_with("jni_fast_")) {
    return BlobKind::frameless;
  }
  if (name.starts_with("I2C/C2I adapters")) return BlobKind::adapter;
  if (name.starts_with("upcall_stub")) return BlobKind::upcall;
  if (name.starts_with("StubRoutines") && name.find("continuation") != std::string_view::npos) {
    return BlobKind::continuations;
  }
  return BlobKind::stub;
}

Range between(uint64_t start, uint64_t end) { return {start, end > start ? end - start : 0}; }

}  // namespace

const CodeCache::Heap* CodeCache::heap_of(uint64_t address) const {
  for (const Heap& heap : heaps_) {
    if (heap.reserved.contains(address)) return &heap;
  }
  return nullptr;
}

void CodeCache::add_heap(uint64_t address) {
  const auto& fields = layout_.heap;
  const uint64_t space = address + fields.memory.offset;
  const Range reserved =
      between(fields.reserved_start.read(memory_, space), fields.reserved_end.read(memory_, space));
  const uint64_t segment_map = fields.reserved_start.read(memory_, address + fields.segment_map.offset);
  const uint64_t shift = fields.log2_segment_size.read(memory_, address);
  if (reserved.start == 0 || segment_map == 0 || shift == 0 || shift > 16) return;
  heaps_.push_back({reserved, segment_map, static_cast<unsigned>(shift)});
}

// All heaps are made before any generated code runs, and they never move.
void CodeCache::read_heaps() {
  constexpr uint64_t kMaxHeaps = 16;
  const auto& fields = layout_.heap;
  heaps_read_at_ = now_ns();
  if (fields.only) return add_heap(fields.only.read(memory_));
  const uint64_t array = fields.all.read(memory_);
  const uint64_t data = fields.array_data.read(memory_, array);
  const uint64_t count = std::min(fields.array_length.read(memory_, array), kMaxHeaps);
  for (uint64_t i = 0; i < count; ++i) add_heap(memory_.pointer(data + i * kWord));
}

FrameRecipe CodeCache::describe_blobs() const {
  const uint64_t header = layout_.heap.block_header_size;
  const auto in_block = [&](Field field) {
    return BlobField{static_cast<uint16_t>(header + field.offset), field.size};
  };
  FrameRecipe recipe{.walker = kHotspotFrames,
                     .block_header_size = static_cast<unsigned>(header),
                     .frame_size = in_block(layout_.blob.frame_size),
                     .stub_offset = in_block(layout_.nmethod.stub_offset),
                     .original_pc_slot = in_block(layout_.nmethod.orig_pc_offset)};
  uint64_t start = UINT64_MAX;
  uint64_t end = 0;
  for (const Heap& heap : std::span(heaps_).first(std::min<size_t>(heaps_.size(), kMostCodeSpans))) {
    recipe.spans[recipe.span_count++] = {heap.reserved.start, heap.reserved.size, heap.segment_map};
    recipe.segment_shift = heap.segment_shift;
    start = std::min(start, heap.reserved.start);
    end = std::max(end, heap.reserved.end());
  }
  recipe.code_cache = {start, between(start, end).size};
  return recipe;
}

std::optional<uint64_t> CodeCache::find_block(const Heap& heap, uint64_t address) {
  constexpr uint8_t kFreeSegment = 0xff;
  std::array<uint8_t, 1024> window{};
  uint64_t segment = (address - heap.reserved.start) >> heap.segment_shift;
  const uint64_t lowest = segment - std::min(segment, kLargestBlob >> heap.segment_shift);
  uint64_t first = segment + 1;  // the segment that window[0] describes
  while (segment >= lowest) {
    if (segment < first) {
      first = segment - std::min<uint64_t>(segment, window.size() - 1);
      if (!memory_.read({heap.segment_map + first, segment - first + 1}, window.data())) break;
    }
    const uint8_t back = window[static_cast<size_t>(segment - first)];
    if (back == 0) return heap.reserved.start + (segment << heap.segment_shift);
    if (back == kFreeSegment || back > segment) break;
    segment -= back;
  }
  return std::nullopt;
}

// As much as an nmethod's header takes, if the block is in use.
std::optional<std::string> CodeCache::read_header(uint64_t blob) {
  const uint64_t before = layout_.heap.block_header_size;
  auto header = memory_.bytes({blob - before, before + layout_.nmethod.size});
  if (!header || layout_.heap.block_used.in(*header) == 0) return std::nullopt;
  header->erase(0, static_cast<size_t>(before));
  return header;
}

std::array<uint64_t, 3> CodeCache::identity_in(std::string_view header, BlobKind kind) const {
  return {layout_.blob.name.in(header), layout_.blob.size.in(header),
          kind == BlobKind::method ? layout_.nmethod.compile_id.in(header) : 0};
}

bool CodeCache::is_still_there(const Blob& blob) {
  const auto header = read_header(blob.extent.start);
  // A JVM that has ended replaces nothing, so its last samples keep the code that is known.
  if (!header) return memory_.last_error() == ESRCH;
  // Up to Java 19 an nmethod outlives its unloaded class for a while, without its Method.
  if (blob.kind == BlobKind::method && layout_.nmethod.method.in(*header) != blob.compiled.method_address) {
    return false;
  }
  return identity_in(*header, blob.kind) == blob.identity;
}

CompiledMethod CodeCache::parse_nmethod(std::string_view header, const Blob& blob) const {
  const auto& fields = layout_.nmethod;
  const uint64_t base = blob.extent.start;
  // Versions keep an address either as it is, or as an offset.
  const auto address = [&](Field pointer, uint64_t from, Field offset) {
    return pointer ? pointer.in(header) : from + offset.in(header);
  };
  CompiledMethod code;
  code.method_address = fields.method.in(header);
  code.is_osr = fields.entry_bci.signed_in(header) >= 0;
  code.entry = code.is_osr ? fields.osr_entry.in(header)
                           : address(fields.verified_entry, blob.code_start, fields.verified_entry_offset);
  code.stubs = base + fields.stub_offset.in(header);
  code.deopt_handlers = {address(fields.deopt_handler, base, fields.deopt_handler_offset),
                         address(fields.deopt_mh_handler, base, fields.deopt_mh_handler_offset)};
  code.original_pc_slot = fields.orig_pc_offset.in(header);

  if (fields.immutable_data) {  // from Java 23 on, outside the code cache
    const uint64_t data = fields.immutable_data.in(header);
    code.scopes =
        between(data + fields.scopes_offset.in(header), data + fields.immutable_data_size.in(header));
    code.pc_descs = between(data + fields.pcs_offset.in(header), code.scopes.start);
  } else {
    code.pc_descs =
        between(base + fields.pcs_offset.in(header), base + fields.dependencies_offset.in(header));
    code.scopes = between(address(fields.scopes_begin, base, fields.scopes_offset), code.pc_descs.start);
  }
  if (layout_.blob.mutable_data) {  // and from Java 25 on, this too
    const uint64_t data = layout_.blob.mutable_data.in(header);
    code.metadata = between(data + layout_.blob.relocation_size.in(header),
                            data + layout_.blob.mutable_data_size.in(header));
  } else if (fields.immutable_data) {
    code.metadata = between(base + layout_.blob.data_offset.in(header) + fields.metadata_offset.in(header),
                            blob.extent.end());
  } else {
    code.metadata = between(base + fields.metadata_offset.in(header), code.scopes.start);
  }
  return code;
}

std::shared_ptr<Blob> CodeCache::load(uint64_t address) {
  const Heap* heap = heap_of(address);
  const auto block = heap != nullptr ? find_block(*heap, address) : std::nullopt;
  if (!block) return nullptr;
  const uint64_t start = *block + layout_.heap.block_header_size;
  const auto header = read_header(start);
  if (!header) return nullptr;

  const auto& fields = layout_.blob;
  auto blob = std::make_shared<Blob>();
  blob->extent = {start, fields.size.in(*header)};
  blob->code_start =
      fields.code_begin ? fields.code_begin.in(*header) : start + fields.code_offset.in(*header);
  if (blob->extent.size > kLargestBlob || blob->extent.end() < start || !blob->extent.contains(address) ||
      !blob->extent.contains(blob->code_start)) {
    return nullptr;
  }
  constexpr size_t kLongestBlobName = 128;
  blob->name = memory_.c_string(fields.name.in(*header), kLongestBlobName).value_or("");
  if (blob->name.empty()) return nullptr;
  blob->kind = kind_of_blob(blob->name);
  blob->identity = identity_in(*header, blob->kind);
  const int64_t words = fields.frame_size.signed_in(*header);
  blob->frame_size = words > 0 && words <= kLargestFrameWords ? static_cast<uint64_t>(words) * kWord : 0;
  blob->frame_complete = blob->code_start + std::max<int64_t>(0, fields.frame_complete.signed_in(*header));
  if (blob->kind == BlobKind::method) {
    blob->compiled = parse_nmethod(*header, *blob);
    blob->compiled.method = methods_.find_alive(blob->compiled.method_address);
    if (!is_still_there(*blob)) return nullptr;
  }
  blob->serial = ++last_serial_;
  return blob;
}

void CodeCache::remember(const std::shared_ptr<Blob>& blob) {
  blob->seen = methods_.first_sighting(0);
  auto old = blobs_.upper_bound(blob->extent.start);
  while (old != blobs_.end() && old->second->extent.start < blob->extent.end()) {
    if (!old->second->freed)
      blob->seen.predecessor = std::max(blob->seen.predecessor, old->second->seen.last);
    old = blobs_.erase(old);
  }
  if (blobs_.size() == kMaxCachedBlobs) blobs_.clear();
  blobs_.emplace(blob->extent.end(), blob);
}

BlobPtr CodeCache::find(uint64_t address, uint64_t sample_time) {
  if (interpreter_ && interpreter_->extent.contains(address)) return interpreter_;
  std::shared_ptr<Blob> known;
  if (const auto next = blobs_.upper_bound(address);
      next != blobs_.end() && next->second->extent.contains(address)) {
    known = next->second;
    if (known->seen.checked_since(sample_time)) return known;
    if (!known->freed && is_still_there(*known)) {
      known->seen.last = now_ns();
      // Its block shrinks while the JVM starts.
      if (known->kind == BlobKind::interpreter && known->seen.last - known->seen.first > kSecond / 2)
        interpreter_ = known;
      return known;
    }
  }
  if (heaps_.empty() && heaps_read_at_ < sample_time) read_heaps();
  const std::shared_ptr<Blob> found = load(address);
  const bool is_successor =
      found && !(known && found->identity == known->identity && !found->compiled.method);
  if (is_successor) {
    remember(found);
    return found;
  }
  // The code has gone since the sample and nothing has taken its place, so the sample was in it.
  constexpr uint64_t kRecently = 100 * kMillisecond;
  if (!known || known->freed || sample_time - known->seen.last > kRecently) return nullptr;
  known->freed = true;
  known->seen.last = now_ns();
  return known;
}
}  // namespace locus::runtime::hotspot
