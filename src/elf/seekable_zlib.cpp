#include "elf/seekable_zlib.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>

#include "base/disk_cache.h"

namespace locus::elf {
namespace {

// A checkpoint takes 32 KB.
constexpr uint64_t kMinSpacing = uint64_t{256} << 10U;
constexpr uint64_t kMaxCheckpoints = 1024;
constexpr size_t kMaxSavedCheckpoints = 256;
constexpr size_t kWindowSize = size_t{1} << MAX_WBITS;

}  // namespace

// A stream that failed to start makes inflate() fail.
struct SeekableZlib::Decoder {
  Decoder(Bytes input, const Checkpoint& from) : position(from.position) {
    stream.next_in = input.data() + from.input_offset;
    if (from.position == 0) {
      // Its checksum is at the very end, which reads seldom reach.
      if (inflateInit(&stream) == Z_OK) inflateValidate(&stream, 0);
    } else if (inflateInit2(&stream, -MAX_WBITS) == Z_OK) {
      inflatePrime(&stream, from.unused_bits, stream.next_in[-1] >> (8 - from.unused_bits));
      inflateSetDictionary(&stream, from.window.data(), static_cast<unsigned>(from.window.size()));
    }
  }
  Decoder(const Decoder&) = delete;
  Decoder& operator=(const Decoder&) = delete;
  ~Decoder() { inflateEnd(&stream); }

  z_stream stream{};
  uint64_t position;
};

SeekableZlib::SeekableZlib(const ElfFile& file, const StoredSection& section)
    : file_(file),
      input_(section.data),
      spacing_(std::max(kMinSpacing, section.size / kMaxCheckpoints)),
      sound_until_(section.size),
      checkpoints_(1) {}

SeekableZlib::~SeekableZlib() = default;

std::optional<std::string> SeekableZlib::read(uint64_t offset, uint64_t size) {
  if (offset > sound_until_ || size > sound_until_ - offset) return std::nullopt;
  const Checkpoint& nearest =
      *(std::ranges::upper_bound(checkpoints_, offset, {}, &Checkpoint::position) - 1);
  if (!current_ || current_->position > offset || current_->position < nearest.position) {
    current_ = std::make_unique<Decoder>(input_, nearest);
  }
  std::string output;
  if (advance(offset, nullptr) && advance(offset + size, &output)) return output;
  sound_until_ = current_->position;
  current_.reset();
  return std::nullopt;
}

bool SeekableZlib::advance(uint64_t end, std::string* output) {
  z_stream& stream = current_->stream;
  while (current_->position < end) {
    const auto step = static_cast<unsigned>(std::min(end - current_->position, kMinSpacing));
    std::string& target = output != nullptr ? *output : discarded_;
    target.resize(output != nullptr ? target.size() + step : kMinSpacing);
    stream.next_out = reinterpret_cast<uint8_t*>(target.data() + target.size() - step);
    stream.avail_out = step;
    while (stream.avail_out != 0) {
      if (!inflate_block()) return false;
    }
  }
  return true;
}

bool SeekableZlib::inflate_block() {
  constexpr int kBetweenBlocks = 128;
  constexpr int kInLastBlock = 64;
  z_stream& stream = current_->stream;
  const auto consumed = [&] { return static_cast<size_t>(stream.next_in - input_.data()); };
  stream.avail_in = static_cast<unsigned>(std::min<size_t>(input_.size() - consumed(), UINT32_MAX));
  const unsigned room = stream.avail_out;
  const int status = inflate(&stream, Z_BLOCK);
  current_->position += room - stream.avail_out;
  if (status != Z_OK) return status == Z_STREAM_END && stream.avail_out == 0;
  if ((stream.data_type & (kBetweenBlocks | kInLastBlock)) != kBetweenBlocks ||
      current_->position < checkpoints_.back().position + spacing_)
    return true;
  Checkpoint& added = checkpoints_.emplace_back(
      Checkpoint{current_->position, consumed(), stream.data_type & 7, std::vector<uint8_t>(kWindowSize)});
  inflateGetDictionary(&stream, added.window.data(), nullptr);
  file_.release(input_);
  return true;
}

std::string SeekableZlib::save() const {
  const uint64_t spacing = spacing_ * (kMaxCheckpoints / kMaxSavedCheckpoints);
  std::string saved;
  uint64_t last = 0;
  for (const Checkpoint& each : checkpoints_) {
    if (each.position < last + spacing / 8 * 7) continue;
    last = each.position;
    append_value(saved, each.position);
    append_value(saved, each.input_offset);
    append_value(saved, each.unused_bits);
    append_array(saved, each.window);
  }
  return saved;
}

void SeekableZlib::restore(Bytes saved) {
  checkpoints_.resize(1);
  for (ByteReader in(saved); !in.at_end();) {
    Checkpoint& each = checkpoints_.emplace_back(Checkpoint{in.u64(), in.u64(), in.read<int>()});
    read_array(in, each.window);
  }
}

}  // namespace locus::elf
