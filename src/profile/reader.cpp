#include "profile/reader.h"

#include <fcntl.h>

#include "base/text.h"
#include "profile/chunks.h"
#include "profile/table_decoder.h"

namespace locus::profile {
namespace {

// Real profiles take about ten times their file's size in memory.
uint64_t memory_budget(uint64_t file_size) { return (uint64_t{128} << 20U) + file_size * 1024; }

Result<void> read_tables(ChunkReader& chunks, TableDecoder& decoder, Profile& profile) {
  profile.samples.reserve(static_cast<size_t>(std::min(chunks.likely_count(), chunks.file_size())));
  for (std::string tables;;) {
    LOCUS_ASSIGN(const bool more, chunks.next(tables));
    if (!more) break;
    LOCUS_TRY(decoder.decode_chunk(as_bytes(tables)));
  }
  if (const auto count = chunks.closing_count(); count && *count != profile.samples.size()) {
    return fail("it should hold {} samples", with_commas(*count));
  }
  return {};
}

}  // namespace

Result<Profile> read_profile(const UniqueFd& file, const std::string& name, const Warn& warn) {
  LOCUS_ASSIGN(ChunkReader chunks, ChunkReader::open(file.get(), name));
  Profile profile;
  profile.format_version = kFormatVersion;
  TableDecoder decoder(profile, memory_budget(chunks.file_size()));
  const Result<void> read = read_tables(chunks, decoder, profile);
  if (read && chunks.closing_count()) return profile;

  if (profile.recordings.empty()) {
    return fail("nothing can be read from {}: {}", name,
                read ? "it ends after its header" : read.error().message);
  }
  if (chunks.closing_count() != profile.samples.size()) profile.recordings.back().finished = false;
  // After a table that is unsound, the row that closes an interval may be missing beside its sample.
  if (read) decoder.finish_open_intervals();
  const std::string trouble =
      read ? "is unfinished: its recorder is still running or was killed, or the file was cut"
           : "is damaged: " + read.error().message;
  if (warn) {
    warn(fmt::format("{} {}; using the {} samples up to there", name, trouble,
                     with_commas(profile.samples.size())));
  }
  return profile;
}

Result<Profile> read_profile(const std::string& path, const Warn& warn) {
  LOCUS_ASSIGN(const UniqueFd file, open_file(path, O_RDONLY | O_NONBLOCK | O_NOCTTY));
  return read_profile(file, path, warn);
}

Result<std::vector<Recording>> read_first_recordings(const UniqueFd& file, const std::string& name) {
  LOCUS_ASSIGN(ChunkReader chunks, ChunkReader::open(file.get(), name));
  Profile profile;
  std::string tables;
  const Result<void> read = chunks.next(tables).and_then([&](bool /*more*/) {
    return TableDecoder(profile, memory_budget(chunks.file_size())).decode_chunk(as_bytes(tables));
  });
  if (!read) return fail("{} is damaged: {}", name, read.error().message);
  if (profile.recordings.empty()) return fail("{} holds no recording", name);
  return std::move(profile.recordings);
}

Result<Recording> read_first_recording(const UniqueFd& file, const std::string& name) {
  LOCUS_ASSIGN(std::vector<Recording> recordings, read_first_recordings(file, name));
  return std::move(recordings.front());
}

}  // namespace locus::profile
