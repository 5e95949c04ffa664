#include "runtime/hotspot/scopes.h"

#include "runtime/hotspot/encodings.h"

namespace locus::runtime::hotspot {
namespace {

constexpr size_t kRecordCacheBytes = size_t{16} << 20U;
constexpr size_t kDeepestInlining = 256;

}  // namespace

Scopes::Records* Scopes::records_of(const Blob& blob) {
  if (const auto known = records_.find(blob.serial); known != records_.end()) return &known->second;
  auto pc_descs = memory_.bytes(blob.compiled.pc_descs);
  auto scopes = memory_.bytes(blob.compiled.scopes);
  auto metadata = memory_.bytes(blob.compiled.metadata);
  if (!pc_descs || !scopes || !metadata || !code_.is_still_there(blob)) return nullptr;
  const size_t size = sizeof(Records) + pc_descs->size() + scopes->size() + metadata->size();
  if (cached_bytes_ + size > kRecordCacheBytes) {
    records_.clear();
    cached_bytes_ = 0;
  }
  cached_bytes_ += size;
  return &(records_[blob.serial] = {std::move(*pc_descs), std::move(*scopes), std::move(*metadata), {}});
}

// The scope of the first PcDesc at or after the offset; 0 if it has none.
uint64_t Scopes::find_scope(const Records& records, int64_t pc_offset, bool must_be_exact) const {
  const auto& fields = layout_.pc_desc;
  const auto size = static_cast<size_t>(fields.size);
  const auto desc = [&](size_t index) {
    return std::string_view(records.pc_descs).substr(index * size, size);
  };
  size_t low = 0;
  for (size_t high = records.pc_descs.size() / size; low < high;) {
    const size_t middle = low + (high - low) / 2;
    if (fields.pc_offset.signed_in(desc(middle)) < pc_offset) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  if (must_be_exact && fields.pc_offset.signed_in(desc(low)) != pc_offset) return 0;
  return fields.scope_offset.in(desc(low));
}

MethodPtr Scopes::method_in(const Blob& blob, Records& records, uint32_t index) {
  if (index == 0) return nullptr;
  const uint64_t address = Field{(index - 1) * kWord, kWord}.in(records.metadata);
  if (address == blob.compiled.method_address) return blob.compiled.method;
  if (const auto known = records.methods.find(address); known != records.methods.end()) return known->second;
  // Code is unloaded along with any class that it has inlined.
  MethodPtr method = methods_.find_alive(address);
  if (!method || !code_.is_still_there(blob)) return nullptr;
  return records.methods[address] = method;
}

std::vector<profile::NamedFrame> Scopes::at(const Blob& blob, uint64_t address, bool is_return_address) {
  Records* records = records_of(blob);
  if (records == nullptr) return {};
  // A PcDesc is at the end of the instructions that it describes.
  const auto pc_offset = static_cast<int64_t>(address - blob.code_start) + (is_return_address ? 0 : 1);
  const bool skips_zero = layout_.integers_skip_zero();
  std::vector<profile::NamedFrame> frames;
  ByteReader reader(as_bytes(records->scopes));
  MethodPtr method;
  // A call of one of the JVM's own routines has no PcDesc, and the next one may be of any inlined method.
  for (uint64_t scope = find_scope(*records, pc_offset, is_return_address); scope != 0;) {
    reader.seek(scope);
    scope = read_unsigned5(reader, skips_zero);
    method = method_in(blob, *records, read_unsigned5(reader, skips_zero));
    // Stored plus one: -1 stands for the method's entry.
    const uint32_t bytecode_index = std::max(read_unsigned5(reader, skips_zero), 1U) - 1;
    if (!reader.ok() || !method || frames.size() == kDeepestInlining) return {};
    frames.push_back(methods_.frame_at(*method, bytecode_index, profile::Execution::compiled));
  }
  if (method != blob.compiled.method) return {};
  return frames;
}

}  // namespace locus::runtime::hotspot
