// A whole file, mapped for reading, and the guard against its being truncated meanwhile.
#pragma once

#include <memory>
#include <string>

#include "base/byte_reader.h"
#include "base/file.h"

namespace locus::elf {

class MemoryMap {
 public:
  // `name` is for messages.
  static Result<std::unique_ptr<MemoryMap>> map(const UniqueFd& file, const std::string& name);
  ~MemoryMap();
  MemoryMap(const MemoryMap&) = delete;
  MemoryMap& operator=(const MemoryMap&) = delete;

  Bytes bytes() const { return bytes_; }
  // Takes the pages of `part` out of this process's resident set. They come back when read.
  void release(Bytes part) const;

  // The same for all of every map.
  static void release_all();

  struct Slot;

 private:
  explicit MemoryMap(Bytes bytes);
  Bytes bytes_;
  Slot* slot_;
};

// Reading a mapped file past its new end raises SIGBUS. After this call, such a read of a MemoryMap
// gives zeros. It takes over the signal for the whole process, so it is for programs, not libraries.
void install_truncation_guard();

}  // namespace locus::elf
