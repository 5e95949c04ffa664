// Puts the words that the BPF program has sent of a stack back in their places, with kUnsentWord between
// them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <vector>

#include "base/byte_reader.h"
#include "capture/bpf/tables.h"

namespace locus::capture {

class StackExcerpts {
 public:
  // False if the data is not a KernelKeptWords.
  bool take_words(Bytes sent, size_t cpu_index);
  // The stack from SP up. Valid until the next call.
  Bytes assemble(const KernelExcerpt& excerpt, size_t cpu_index);

 private:
  // By CPU and program, since one program can interrupt another.
  absl::flat_hash_map<std::pair<size_t, uint64_t>, std::vector<KeptWord>> waiting_;
  std::vector<uint64_t> stack_;
};

}  // namespace locus::capture
