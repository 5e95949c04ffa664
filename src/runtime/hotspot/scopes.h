// Says which Java methods and lines an address of compiled code stands for. The compiler leaves a
// sorted list of PcDescs. Each leads to a chain of scopes, one for each inlined call, innermost first.
#pragma once

#include <unordered_map>
#include <vector>

#include "runtime/hotspot/code_cache.h"

namespace locus::runtime::hotspot {

class Scopes {
 public:
  Scopes(Memory& memory, const Layout& layout, Methods& methods, CodeCache& code)
      : memory_(memory), layout_(layout), methods_(methods), code_(code) {}

  // The frames at `address`, innermost first. Empty if the compiler left no record, or it is unreadable.
  std::vector<profile::NamedFrame> at(const Blob& blob, uint64_t address, bool is_return_address);

 private:
  // A copy of one nmethod's records.
  struct Records {
    std::string pc_descs;
    std::string scopes;
    std::string metadata;
    std::unordered_map<uint64_t, MethodPtr> methods;  // those of `metadata` that have been named
  };

  Records* records_of(const Blob& blob);
  uint64_t find_scope(const Records& records, int64_t pc_offset, bool must_be_exact) const;
  MethodPtr method_in(const Blob& blob, Records& records, uint32_t index);

  Memory& memory_;
  const Layout& layout_;
  Methods& methods_;
  CodeCache& code_;
  std::unordered_map<uint64_t, Records> records_;  // by the blob's serial
  size_t cached_bytes_ = 0;
};

}  // namespace locus::runtime::hotspot
