// The constants of the profile file, which docs/format.md specifies.
#pragma once

#include <cstdint>
#include <string_view>

namespace locus::profile {

inline constexpr std::string_view kMagic = "\x89LOCUS\r\n";
inline constexpr uint32_t kFormatVersion = 1;
inline constexpr size_t kFileHeaderSize = 12;

enum class ChunkKind : uint32_t { tables = 1, end = 2 };

struct ChunkHeader {
  ChunkKind kind;
  uint32_t size;
  // Continues the checksum of the chunk before, so that a missing or repeated chunk shows.
  uint32_t checksum;
};

inline constexpr uint32_t kMaxChunkSize = 256U << 20U;  // compressed or not
inline constexpr int kMaxWindowLog = 23;
inline constexpr uint32_t kMaxStackDepth = 16384;  // in locations
inline constexpr uint32_t kMaxFramesAtLocation = 1024;

enum class TableKind : uint8_t {
  recordings = 1,
  progress = 2,
  notes = 3,
  events = 4,
  images = 5,
  processes = 6,
  threads = 7,
  mappings = 8,
  mapping_ends = 9,
  locations = 10,
  strings = 11,
  functions = 12,
  names = 13,
  stacks = 14,
  samples = 15,
  code_blocks = 16,
  code_uses = 17,
  source_texts = 18,
  details = 19,
  open_intervals = 20,
  closed_intervals = 21,
  shared_mappings = 22,
  dispatch_locations = 23,
};

// The first release reads FrameKind::managed as Java, so frames of other languages have a code of their own.
inline constexpr std::string_view kFirstLanguage = "java";
inline constexpr uint64_t kManagedInOtherLanguage = 6;

inline constexpr std::string_view kWaitEvent = "off-cpu";
// The attributes of a wait.
inline constexpr std::string_view kLengthKey = "length";
inline constexpr std::string_view kRunnableKey = "runnable";
inline constexpr std::string_view kFutexKey = "futex";
inline constexpr std::string_view kSymbolKey = "symbol";
inline constexpr std::string_view kFirstKey = "first";

inline constexpr std::string_view kAllocEvent = "alloc";
inline constexpr std::string_view kFreeEvent = "free";
inline constexpr std::string_view kHeldEvent = "held";
inline constexpr std::string_view kRssEvent = "rss";
inline constexpr std::string_view kGrowthEvent = "growth";
inline constexpr std::string_view kMmapEvent = "mmap";
// The attributes of an allocation.
inline constexpr std::string_view kSizeKey = "size";
inline constexpr std::string_view kBlockKey = "block";
inline constexpr std::string_view kTypeKey = "type";

// Whether an event's samples are intervals. The first release did not say.
enum class StoredShape : uint8_t { unstated = 0, points = 1, intervals = 2 };

// How a stack node gives its location. Higher values pick one that has followed its caller's location.
inline constexpr uint64_t kLocationByStep = 0;
inline constexpr uint64_t kLocationById = 1;
inline constexpr uint64_t kFirstSuccessor = 2;

// What the next sample of one event on one CPU is expected to resemble.
struct SampleTrack {
  uint64_t time_ns = 0;
  uint64_t period = 0;
  uint64_t thread = 0;
};

// An ID that may be kNone is stored plus one, which makes that 0.
template <typename T>
constexpr T plus_one(T value) {
  return static_cast<T>(value + 1);
}

// The end of a lifetime is stored as 0 if there is none, else as the length plus one.
constexpr uint64_t encode_end(uint64_t start, uint64_t end) {
  return end == UINT64_MAX ? 0 : (end > start ? end - start : 0) + 1;
}
constexpr uint64_t decode_end(uint64_t start, uint64_t code) {
  return code == 0 ? UINT64_MAX : start + code - 1;
}

uint32_t chunk_checksum(uint32_t previous, ChunkKind kind, std::string_view payload);

}  // namespace locus::profile
