#include "capture/bpf/stack_excerpts.h"

#include <algorithm>
#include <cstring>

namespace locus::capture {

bool StackExcerpts::take_words(Bytes sent, size_t cpu_index) {
  ByteReader reader(sent);
  if (reader.read<int64_t>() != kKeptWordsTag) return false;
  std::vector<KeptWord>& words = waiting_[{cpu_index, reader.u64()}];
  const uint64_t first = reader.u64();
  const Bytes added = reader.bytes(reader.u64() * sizeof(KeptWord));
  // Those of a walk that was given up may still be here.
  if (first != words.size()) words.clear();
  if (first != words.size() || added.empty()) return true;
  words.resize(words.size() + added.size() / sizeof(KeptWord));
  std::memcpy(&words[first], added.data(), added.size());
  return true;
}

Bytes StackExcerpts::assemble(const KernelExcerpt& excerpt, size_t cpu_index) {
  const size_t window_at = std::min<uint64_t>(excerpt.window_offset, kLargestWalkedStack) / 8;
  stack_.assign(std::max(std::min<size_t>(excerpt.size, kLargestWalkedStack) / 8, window_at + kWindowWords),
                kUnsentWord);
  std::ranges::copy(excerpt.window, &stack_[window_at]);
  std::vector<KeptWord>& words = waiting_[{cpu_index, excerpt.slot}];
  if (words.size() != excerpt.kept_count) words.clear();
  for (const KeptWord& word : words) {
    if (word.index < stack_.size()) stack_[word.index] = uint64_t{word.high} << 32U | word.low;
  }
  words.clear();
  return {reinterpret_cast<const uint8_t*>(stack_.data()), stack_.size() * sizeof(uint64_t)};
}

}  // namespace locus::capture
