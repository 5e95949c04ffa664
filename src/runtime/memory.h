// The memory of a runtime, as its readers see it: a live process, or an image in a test.
// Its content is untrusted, and may change between any two reads.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <unordered_map>

#include "base/byte_reader.h"
#include "process/identity.h"

namespace locus::runtime {

// Only 64-bit processes are read.
inline constexpr uint64_t kWord = 8;

struct Range {
  uint64_t start = 0;
  uint64_t size = 0;

  uint64_t end() const { return start + size; }
  bool contains(uint64_t address) const { return address - start < size; }
};

class Memory {
 public:
  virtual ~Memory() = default;
  // Copies the ranges to `out`, back to back. False unless all of them could be read.
  virtual bool gather(std::span<const Range> ranges, void* out) = 0;
  // The errno of the last failure: ESRCH once the process has gone, EPERM if it may not be read.
  virtual int last_error() const { return 0; }

  bool read(Range range, void* out) { return gather({&range, 1}, out); }
  std::optional<std::string> bytes(Range range);
  // An unsigned number of up to 8 bytes.
  std::optional<uint64_t> number(uint64_t address, unsigned size);
  // 0 if it cannot be read.
  uint64_t pointer(uint64_t address) { return number(address, kWord).value_or(0); }
  // Text up to a NUL, cut at `limit` bytes.
  std::optional<std::string> c_string(uint64_t address, size_t limit);
};

class ProcessMemory final : public Memory {
 public:
  // Reads nothing unless the process now has the runtime's file at `code`: the PID may have been reused.
  ProcessMemory(int32_t pid, RuntimeAddress code, bool (*is_runtime_file)(std::string_view path));
  // For a reader that checks all that it reads.
  explicit ProcessMemory(int32_t pid) : file_(process::MemoryFile::open(pid)) {}
  bool gather(std::span<const Range> ranges, void* out) override;
  int last_error() const override { return error_; }

 private:
  Result<process::MemoryFile> file_;
  int error_ = 0;
};

// Fetches whole pages and keeps them: for many small reads of data that does not change.
class PageCache final : public Memory {
 public:
  explicit PageCache(Memory& source) : source_(source) {}
  bool gather(std::span<const Range> ranges, void* out) override;
  int last_error() const override { return source_.last_error(); }

 private:
  Memory& source_;
  std::unordered_map<uint64_t, std::string> pages_;
};

}  // namespace locus::runtime
