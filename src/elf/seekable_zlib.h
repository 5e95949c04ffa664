// Reads parts of a large zlib stream without ever holding all of it. The first pass over the stream
// leaves checkpoints along the way, and later reads start from the nearest one.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "elf/elf_file.h"

namespace locus::elf {

class SeekableZlib {
 public:
  // `file` outlives this.
  SeekableZlib(const ElfFile& file, const StoredSection& section);
  ~SeekableZlib();

  // Nothing if the stream is damaged, or ends too soon.
  std::optional<std::string> read(uint64_t offset, uint64_t size);

  // How far the checkpoints go.
  uint64_t reach() const { return checkpoints_.back().position; }
  // For another run on the same file.
  std::string save() const;
  void restore(Bytes saved);

 private:
  struct Decoder;
  // Where a block of the stream begins.
  struct Checkpoint {
    uint64_t position = 0;
    uint64_t input_offset = 0;
    int unused_bits = 0;  // of the byte before that
    std::vector<uint8_t> window;
  };

  // Decodes up to `end`, and appends to `output` unless that is null.
  bool advance(uint64_t end, std::string* output);
  // Or as much of it as there is room for.
  bool inflate_block();

  const ElfFile& file_;
  Bytes input_;
  uint64_t spacing_;
  uint64_t sound_until_;
  std::vector<Checkpoint> checkpoints_;
  std::unique_ptr<Decoder> current_;
  std::string discarded_;
};

}  // namespace locus::elf
