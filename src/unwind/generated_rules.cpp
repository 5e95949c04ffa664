#include "unwind/generated_rules.h"

#include <absl/hash/hash.h>

#include <algorithm>

#include "base/clock.h"
#include "unwind/code_scan.h"

namespace locus::unwind {
namespace {

// A cache that reaches its limit starts afresh: 2 MB of code, and 6 MB of rows.
constexpr size_t kMaxCodePages = 512;
constexpr size_t kMaxGeneratedRules = 16'000;
constexpr size_t kMaxEntries = 64;
// For this long a rule is used without a look at whether its code is still there.
constexpr uint64_t kRuleLifetime = 100 * kMillisecond;

// PHP's interpreter jumps to its generated code, and that jumps back.
constexpr std::string_view kHostingInterpreter = "execute_ex";

}  // namespace

void GeneratedRules::on_mapped_file(const std::shared_ptr<const elf::ElfFile>& file) {
  if (!file || interpreter_row_ || file->name().find("php") == std::string::npos) return;
  const std::optional<Vma> entry = file->symbol_address(kHostingInterpreter);
  UnwindTable table(file);
  const std::optional<CodeRange> function = entry ? table.range_at(*entry) : std::nullopt;
  if (!function) return;
  // The row of its body is the one that holds for the most code.
  uint64_t longest = 0;
  table.for_each_row(*function, [&](const Row& row) {
    if (row.range.end - row.range.start <= longest) return;
    longest = row.range.end - row.range.start;
    interpreter_row_ = row;
    interpreter_row_->expressions = {};
  });
}

// Once the process has gone, its pages stay as they were last read.
Bytes GeneratedRules::code_at(Vma address) {
  const uint64_t start = address.value - address.value % kPageSize;
  if (pages_.size() >= kMaxCodePages && !pages_.contains(start)) pages_.clear();
  Page& page = pages_[start];
  if (page.read_at <= time_) {
    page.read_at = std::max(now_ns(), time_ + 1);
    for (const size_t size : {kPageSize + kLongestInstruction, kPageSize}) {
      std::vector<uint8_t> bytes(size);
      if (!read_(RuntimeAddress(start), bytes)) continue;
      page.bytes = std::move(bytes);
      break;
    }
  }
  return page.bytes.empty() ? Bytes() : Bytes(page.bytes).subspan(static_cast<size_t>(address.value - start));
}

size_t GeneratedRules::hash_code_at(Vma address) {
  constexpr size_t kCompared = 32;
  return absl::HashOf(as_text(code_at(address)).substr(0, kCompared));
}

const Row* GeneratedRules::row_at(const arch::Arch& arch, Site site, Target& target) {
  if (rules_.size() == kMaxGeneratedRules) rules_.clear();
  const auto [entry, is_new] = rules_.try_emplace({site.pc.value, site.is_return_address});
  Rule& rule = entry->second;
  if (!is_new && time_ < rule.checked_at + kRuleLifetime) return rule.row.get();
  rule.checked_at = time_;
  const size_t hash = hash_code_at(site.pc);
  if (is_new || (hash != rule.code_hash && !code_at(site.pc).empty()))
    rule.row = find_row(arch, site, target);
  rule.code_hash = hash;
  return rule.row.get();
}

std::unique_ptr<Row> GeneratedRules::find_row(const arch::Arch& arch, Site site, Target& target) {
  constexpr int kMaxInstructions = 4000;
  if (arch.has_thumb) return nullptr;
  std::vector<Vma> jump_targets;
  const std::optional<FoundPath> path =
      find_path_to_return([&](Vma address) { return code_at(address); }, arch, site,
                          {.max_instructions = kMaxInstructions,
                           .row_after_computed_jump = interpreter_row_ ? &*interpreter_row_ : nullptr,
                           .jump_targets = &jump_targets});
  look_for_host(arch, jump_targets, target);
  const auto is_in_host = [&](Vma address) { return host_ && host_->range.contains(address); };
  // The host's own code takes its SP from the interpreter's state, so a path through it tells nothing.
  if (!path || is_in_host(path->end - 1)) return nullptr;
  // Prologues and epilogues look alike with and without a frame pointer. A frame at a call is whole.
  if (uses_frame_record(arch, path->row)) {
    ++frames_with_record_;
  } else if (site.is_return_address && !arch.has_link_register) {
    ++frames_without_record_;
  }
  return std::make_unique<Row>(path->row);
}

void GeneratedRules::look_for_host(const arch::Arch& arch, std::span<const Vma> jump_targets,
                                   Target& target) {
  if (host_ || interpreter_row_ || arch.has_link_register) return;
  // Only the first file's code counts. What that jumps to is its own business.
  for (const Vma address : jump_targets) {
    const Code* code = target.find_known_code(RuntimeAddress(address.value));
    if (code == nullptr || code->table == nullptr) continue;
    const Vma vma = address - code->bias;
    const std::optional<CodeRange> function = code->table->range_at(vma);
    const Row* row = function ? code->table->row_at({vma + 1, true}) : nullptr;
    if (row == nullptr || row->kind != Row::Kind::call || row->cfa.base != arch.sp ||
        has_empty_frame(arch, *row))
      return;
    host_ = {{function->start + code->bias, function->end + code->bias}, *row};
    host_->row.expressions = {};
    return;
  }
}

bool GeneratedRules::follows_call_of_host(const arch::Arch& arch, RuntimeAddress address, Target& target) {
  constexpr uint64_t kDirectCallSize = 5;
  const Code* code = host_ ? target.find_known_code(address) : nullptr;
  if (code == nullptr || code->table == nullptr) return false;
  const Vma start(address.value - kDirectCallSize);
  const arch::Instruction call = arch.decode(code_at(start), false);
  return call.is_direct_call && host_->range.contains(start + call.distance) && !host_->range.contains(start);
}

bool GeneratedRules::follows_call(const arch::Arch& arch, RuntimeAddress address) {
  constexpr size_t kLongestCall = 8;
  if (after_calls_.contains(address.value)) return true;
  const Bytes code = code_at(Vma(address.value - kLongestCall));
  if (code.size() >= kLongestCall && !arch.ends_with_call(code.first(kLongestCall))) return false;
  if (after_calls_.size() == kMaxGeneratedRules) after_calls_.clear();
  after_calls_.insert(address.value);
  return true;
}

void GeneratedRules::learn_entry(RuntimeAddress return_address, const Row& row) {
  if (entries_.size() == kMaxEntries && !entries_.contains(return_address.value)) return;
  // The largest frame is the whole one, outside the prologue and epilogue.
  const auto [entry, is_new] = entries_.try_emplace(return_address.value, row);
  const auto saved = [](const Row& each) {
    return std::count_if(each.registers.begin(), each.registers.end(),
                         [](RegisterRule rule) { return rule.kind == RegisterRule::Kind::at_offset; });
  };
  if (!is_new && saved(row) > saved(entry->second)) entry->second = row;
}

std::optional<Row> GeneratedRules::row_to_known_entry(const Cursor& cursor, const Code& code,
                                                      Target& target) {
  const int32_t most_words = host_ ? 256 : 48;
  const arch::Arch& arch = cursor.arch;
  if (arch.has_link_register || (entries_.empty() && !host_)) return std::nullopt;
  for (int32_t offset = 0; offset < most_words * arch.word_size; offset += arch.word_size) {
    const auto word = cursor.stack.word_at(cursor.registers.values[arch.sp] + offset, arch.word_size);
    if (!word) break;
    const auto entry = entries_.find(*word);
    const bool enters_host = host_ && offset + arch.word_size >= host_->row.cfa.offset &&
                             follows_call_of_host(arch, RuntimeAddress(*word), target);
    if (enters_host || entry != entries_.end()) {
      Row row = enters_host ? host_->row : entry->second;
      row.cfa = {arch.sp, offset + arch.word_size};
      return row;
    }
    const RuntimeAddress address(*word);
    if (address > code.start && address < code.end && follows_call(arch, address)) break;
  }
  return std::nullopt;
}

}  // namespace locus::unwind
