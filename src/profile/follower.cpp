#include "profile/follower.h"

namespace locus::profile {

Result<void> Follower::read_to(uint64_t size) {
  if (!chunks_) {
    LOCUS_ASSIGN(chunks_, ChunkReader::open(fd_, "the live profile"));
  }
  chunks_->extend_to(size);
  for (std::string tables;;) {
    LOCUS_ASSIGN(const bool more, chunks_->next(tables));
    if (!more) return {};
    LOCUS_TRY(decoder_.decode_chunk(as_bytes(tables)));
  }
}

uint64_t Follower::table_bytes() const {
  uint64_t bytes = 0;
  const auto add = [&](const auto&... tables) { ((bytes += tables.size() * sizeof(tables[0])), ...); };
  add(profile_.strings, profile_.images, profile_.functions, profile_.source_frames, profile_.locations,
      profile_.stacks, profile_.processes, profile_.threads, profile_.mappings);
  for (const std::string& text : profile_.strings) bytes += text.size();
  for (const MappingSet& set : profile_.mapping_sets) add(set);
  for (const Process& process : profile_.processes) {
    for (const std::string& word : process.command) bytes += sizeof(std::string) + word.size();
  }
  return bytes;
}

}  // namespace locus::profile
