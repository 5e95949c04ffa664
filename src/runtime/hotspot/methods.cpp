#include "runtime/hotspot/methods.h"

#include <algorithm>

#include "base/clock.h"
#include "runtime/hotspot/encodings.h"

namespace locus::runtime::hotspot {
namespace {

constexpr uint64_t kLongestSymbol = 4096;
constexpr uint64_t kLongestLineTable = 32768;
constexpr size_t kMethodCacheBytes = size_t{32} << 20U;

bool could_be_metadata(uint64_t address) { return address != 0 && address % kWord == 0; }

// Freed symbols are overwritten by the allocator.
bool could_be_java_name(std::string_view text) {
  return !text.empty() && std::none_of(text.begin(), text.end(), [](uint8_t byte) { return byte < ' '; });
}

// A hidden class's name ends in its address, and a lambda's in a serial number too: "A$$Lambda$14+0x7f0".
std::string without_run_numbers(std::string name) {
  constexpr std::string_view kLambda = "$$Lambda";
  for (const std::string_view mark : {"+0x", "/0x"}) name.erase(std::min(name.rfind(mark), name.size()));
  const size_t at = name.rfind(kLambda);
  if (at != std::string::npos &&
      name.find_first_not_of("$/0123456789", at + kLambda.size()) == std::string::npos)
    name.erase(at + kLambda.size());
  return name;
}

}  // namespace

std::optional<std::string> read_symbol(Memory& memory, const Layout& layout, uint64_t symbol) {
  // One read is enough for most.
  constexpr uint64_t kUsualSize = 128;
  const uint64_t body = layout.klass.symbol_body.offset;
  if (symbol == 0) return std::nullopt;
  const auto start = memory.bytes({symbol, kUsualSize});
  const uint64_t length =
      start ? layout.klass.symbol_length.in(*start) : layout.klass.symbol_length.read(memory, symbol);
  if (length == 0) return std::nullopt;
  if (start && body < kUsualSize && length <= kUsualSize - body) {
    return start->substr(static_cast<size_t>(body), static_cast<size_t>(length));
  }
  return memory.bytes({symbol + body, std::min(length, kLongestSymbol)});
}

void Methods::Evidence::add(uint64_t address, std::string_view bytes) {
  ranges.push_back({address, bytes.size()});
  content += bytes;
}

MethodPtr Methods::find(uint64_t address, uint64_t sample_time) {
  const Entry* entry = current(address, sample_time);
  return entry != nullptr && entry->seen.covers(sample_time) ? entry->method : nullptr;
}

MethodPtr Methods::find_alive(uint64_t address) {
  const Entry* entry = current(address, now_ns());
  return entry != nullptr ? entry->method : nullptr;
}

Sighting Methods::first_sighting(uint64_t predecessor) const {
  const uint64_t now = now_ns();
  return {now, now, predecessor, now < unloading_until_};
}

const Methods::Entry* Methods::current(uint64_t address, uint64_t sample_time) {
  if (!could_be_metadata(address)) return nullptr;
  uint64_t predecessor = 0;
  if (const auto known = entries_.find(address); known != entries_.end()) {
    Entry& entry = known->second;
    if (entry.seen.checked_since(sample_time)) return &entry;
    if (cannot_have_gone(entry.check, sample_time)) {
      entry.seen.last = collections_seen_.last;
      return &entry;
    }
    if (still_holds(entry.evidence)) {
      entry.seen.last = now_ns();
      entry.check = {entry.seen.last, sample_time};
      return &entry;
    }
    predecessor = entry.seen.last;
    unloading_until_ = now_ns() + 2 * kSecond;
  }
  std::optional<Entry> entry = load(address, sample_time);
  if (!entry) return nullptr;
  entry->seen = first_sighting(predecessor);
  entry->check = {entry->seen.last, sample_time};
  constexpr size_t kOverhead = 400;
  cached_bytes_ += kOverhead + 2 * entry->method->name.size() + entry->method->line_table.size();
  if (cached_bytes_ > kMethodCacheBytes) {
    entries_.clear();
    classes_.clear();
    cached_bytes_ = 0;
  }
  return &(entries_[address] = std::move(*entry));
}

// A class that is in use can be unloaded only by a collection that begins later, so one read of the
// count of collections stands in for all the evidence. Not for long, though: redefining a class frees
// its methods too, and CMS and Shenandoah do not count every cycle.
bool Methods::cannot_have_gone(const Check& check, uint64_t sample_time) {
  constexpr uint64_t kLongestTrust = 250 * kMillisecond;
  if (!layout_.collections || sample_time < unloading_until_) return false;
  if (!collections_seen_.checked_since(sample_time)) {
    if (java_heap_ == 0) java_heap_ = layout_.java_heap.read(memory_);
    const auto count = memory_.number(java_heap_ + layout_.collections.offset, layout_.collections.size);
    collections_seen_.last = now_ns();
    if (!count || count != collections_) collections_seen_.first = collections_seen_.last;
    collections_ = count;
  }
  return check.in_use_at >= collections_seen_.first && sample_time < check.time + kLongestTrust;
}

bool Methods::still_holds(const Evidence& evidence) {
  scratch_.resize(evidence.content.size());
  // A JVM that has ended replaces nothing, so its last samples keep the names that are known.
  if (!memory_.gather(evidence.ranges, scratch_.data())) return memory_.last_error() == ESRCH;
  return scratch_ == evidence.content;
}

uint64_t Methods::follow(uint64_t address, Evidence& evidence) {
  const auto bytes = memory_.bytes({address, kWord});
  if (!bytes) return 0;
  evidence.add(address, *bytes);
  return ByteReader(as_bytes(*bytes)).u64();
}

// A symbol's own address is no evidence: it is freed with its class, and soon holds another name.
std::optional<std::string> Methods::follow_symbol(uint64_t address, Evidence& evidence) {
  const uint64_t symbol = follow(address, evidence);
  const auto text = read_symbol(memory_, layout_, symbol);
  if (!text || !could_be_java_name(*text)) return std::nullopt;
  evidence.add(symbol + layout_.klass.symbol_body.offset, *text);
  return from_modified_utf8(as_bytes(*text));
}

std::string Methods::source_file(uint64_t pool, uint64_t klass) {
  const auto& fields = layout_.klass;
  const uint64_t index = fields.pool_source_index ? fields.pool_source_index.read(memory_, pool)
                                                  : fields.source_index.read(memory_, klass);
  if (index == 0) return {};
  const auto text = read_symbol(memory_, layout_, memory_.pointer(pool + fields.pool_size + index * kWord));
  return text ? from_modified_utf8(as_bytes(*text)) : "";
}

std::optional<std::string> Methods::follow_class_name(uint64_t klass, Evidence& evidence) {
  auto stored =
      could_be_metadata(klass) ? follow_symbol(klass + layout_.klass.name.offset, evidence) : std::nullopt;
  if (!stored) return std::nullopt;
  std::string name = without_run_numbers(std::move(*stored));
  std::ranges::replace(name, '/', '.');
  return name;
}

std::optional<std::string> Methods::class_name(uint64_t klass) {
  Evidence unused;
  return follow_class_name(klass, unused);
}

const Methods::Class* Methods::class_of(uint64_t pool, uint64_t sample_time) {
  if (!could_be_metadata(pool)) return nullptr;
  if (const auto known = classes_.find(pool); known != classes_.end()) {
    if (cannot_have_gone(known->second.check, sample_time)) return &known->second;
    if (still_holds(known->second.evidence)) {
      known->second.check = {now_ns(), sample_time};
      return &known->second;
    }
  }
  Class found;
  const uint64_t klass = follow(pool + layout_.klass.pool_holder.offset, found.evidence);
  auto name = follow_class_name(klass, found.evidence);
  if (!name) return nullptr;
  found.name = std::move(*name);
  found.file = source_file(pool, klass);
  found.check = {now_ns(), sample_time};
  cached_bytes_ += sizeof found + 2 * found.name.size() + found.file.size();
  return &(classes_[pool] = std::move(found));
}

std::optional<Methods::Entry> Methods::load(uint64_t address, uint64_t sample_time) {
  const auto& fields = layout_.method;
  Entry entry;
  const uint64_t const_method = follow(address + fields.const_method.offset, entry.evidence);
  if (!could_be_metadata(const_method)) return std::nullopt;
  const auto header = memory_.bytes({const_method, fields.const_method_size});
  if (!header || fields.constants.offset >= header->size()) return std::nullopt;
  // What comes before is a fingerprint, which is filled in later.
  entry.evidence.add(const_method + fields.constants.offset,
                     std::string_view(*header).substr(static_cast<size_t>(fields.constants.offset)));

  const uint64_t pool = fields.constants.in(*header);
  const Class* klass = class_of(pool, sample_time);
  if (klass == nullptr) return std::nullopt;
  entry.evidence.ranges.insert(entry.evidence.ranges.end(), klass->evidence.ranges.begin(),
                               klass->evidence.ranges.end());
  entry.evidence.content += klass->evidence.content;
  const auto name =
      follow_symbol(pool + layout_.klass.pool_size + fields.name_index.in(*header) * kWord, entry.evidence);
  if (!name) return std::nullopt;

  JavaMethod method{.serial = ++last_serial_,
                    .name = klass->name + '.' + *name,
                    .file = klass->file,
                    .bytecode = {const_method + header->size(), fields.code_size.in(*header)}};
  const Range whole{const_method, fields.total_words.in(*header) * kWord};
  if ((fields.flags.in(*header) & fields.has_line_numbers) != 0 && whole.contains(method.bytecode.end())) {
    const uint64_t size = std::min(whole.end() - method.bytecode.end(), kLongestLineTable);
    method.line_table = memory_.bytes({method.bytecode.end(), size}).value_or("");
  }
  // The class may have been unloaded half way through.
  if (!cannot_have_gone(klass->check, sample_time) && !still_holds(entry.evidence)) return std::nullopt;
  entry.method = std::make_shared<const JavaMethod>(std::move(method));
  return entry;
}

profile::NamedFrame Methods::frame_at(const JavaMethod& method, std::optional<uint32_t> bytecode_index,
                                      profile::Execution execution) const {
  const uint32_t line = bytecode_index ? line_of_bytecode(as_bytes(method.line_table), *bytecode_index,
                                                          layout_.integers_skip_zero())
                                       : 0;
  return {.function = method.name, .file = method.file, .line = line, .execution = execution};
}

}  // namespace locus::runtime::hotspot
