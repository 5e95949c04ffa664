#include "output/annotate/annotation.h"

#include <algorithm>

#include "base/text.h"
#include "output/annotate/annotation_material.h"
#include "output/exported_code.h"
#include "query/dispatch.h"

namespace locus::output {
namespace {

using profile::kNone;
using LeafAmounts = std::map<profile::LocationId, query::Amount>;

// By metric. A script's line has no instructions of its own, so it counts with all that it calls.
std::vector<LeafAmounts> count_leaves(const profile::Profile& profile, const query::MetricTable& table,
                                      const query::Symbols& symbols,
                                      const std::vector<query::SymbolId>& named) {
  const bool is_script = !symbols[named[0]].file.empty();
  const std::set<query::SymbolId> wanted(named.begin(), named.end());
  // By stack, whose callers come before it.
  std::vector<profile::LocationId> counted;
  for (const auto& [caller, location] : profile.stacks) {
    const bool counts =
        !is_script || std::ranges::any_of(symbols.at(location), [&](auto id) { return wanted.contains(id); });
    counted.push_back(counts ? location : caller == kNone ? kNone : counted[caller]);
  }
  std::vector<LeafAmounts> leaves(table.metrics.size());
  for (const profile::Sample& sample : profile.samples) {
    if (sample.stack != kNone && counted[sample.stack] != kNone)
      leaves[table.of_event[sample.event]][counted[sample.stack]] += query::amount_of(sample);
  }
  return leaves;
}

// One function, and with it its inlined copies, which have no start.
Result<std::set<query::SymbolId>> choose_function(const query::Symbols& symbols, const std::string& text,
                                                  const std::vector<query::SymbolId>& named,
                                                  const std::vector<LeafAmounts>& leaves) {
  std::set<query::SymbolId> sampled;
  for (const LeafAmounts& metric : leaves) {
    for (const auto& leaf : metric) {
      for (const query::SymbolId id : symbols.at(leaf.first)) {
        if (std::binary_search(named.begin(), named.end(), id)) sampled.insert(id);
      }
    }
  }
  if (sampled.empty()) {
    return fail(
        "no sample was taken in the code of '{}' itself; 'locus report --tree --focus' with its name shows "
        "what it calls",
        symbols.label(named[0]));
  }
  std::set<std::pair<profile::ImageId, std::string_view>> names;
  size_t starts = 0;
  std::string list;
  for (const query::SymbolId id : sampled) {
    names.emplace(symbols[id].image, symbols[id].name);
    starts += symbols[id].start || !symbols[id].file.empty() ? 1 : 0;
    list += printable(fmt::format("{}:{}", query::short_image_name(symbols.home(id)), symbols.label(id)))
                .insert(0, "\n");
  }
  if (names.size() == 1 && starts <= 1) return sampled;
  return fail("'{}' could be any of {} functions; give one in full, or choose with --image:{}", text,
              sampled.size(), list);
}

// The samples at one offset.
struct SampledPlace {
  SourcePosition position;
  CodeCost cost;
};

struct SampledCode {
  profile::ImageId image = kNone;
  const profile::CodeBlock* block = nullptr;
  std::map<FileOffset, SampledPlace> places;
  CodeListing listing;
};

// Builds the annotation of one metric.
class Annotator {
 public:
  Annotator(const profile::Profile& profile, const query::Symbols& symbols,
            const std::set<query::SymbolId>& chosen, const AnnotateOptions& options,
            AnnotationMaterial& material)
      : profile_(profile), symbols_(symbols), chosen_(chosen), options_(options), material_(material) {}

  Result<EventAnnotation> run(const LeafAmounts& leaves) {
    std::vector<std::pair<profile::LocationId, query::Amount>> in_order(leaves.begin(), leaves.end());
    std::stable_sort(in_order.begin(), in_order.end(), [&](const auto& a, const auto& b) {
      return profile_.locations[a.first].offset < profile_.locations[b.first].offset;
    });
    for (const auto& [location, amount] : in_order) LOCUS_TRY(add_leaf(location, amount));
    for (SampledCode& code : code_) {
      if (options_.with_code) LOCUS_TRY(add_listing(code));
    }
    std::stable_sort(result_.listings.begin(), result_.listings.end(), [](const auto& a, const auto& b) {
      return std::tie(a.cost.all.weight, a.cost.all.samples) >
             std::tie(b.cost.all.weight, b.cost.all.samples);
    });
    add_lines();
    return std::move(result_);
  }

 private:
  struct LineEntry {
    profile::ImageId image = kNone;
    CodeCost cost;
  };

  Result<void> add_leaf(profile::LocationId id, const query::Amount& amount) {
    const auto frames = symbols_.at(id);
    const auto own =
        std::find_if(frames.begin(), frames.end(), [&](auto each) { return chosen_.contains(each); });
    if (own == frames.end()) return {};
    const auto depth = static_cast<size_t>(own - frames.begin());
    const profile::SourceFrame source = source_of(profile_, id, depth);
    const CodeCost cost{amount, depth == 0 ? amount : query::Amount()};
    const profile::NamedFrame named{std::string(symbols_[*own].name), profile_.strings[source.file],
                                    source.line, source.execution};
    const SourcePosition position{symbolize::source_path(named), source.line,
                                  depth == 0 ? "" : std::string(symbols_[frames[0]].name)};
    const profile::Location& location = profile_.locations[id];
    result_.cost += cost;
    line_at(location.image, position).cost += cost;
    if (query::is_script_frame(profile_, location) && material_.generated_code_at(id) == nullptr) return {};

    const bool is_interpreted = source.execution == profile::Execution::interpreted;
    const profile::CodeBlock* block = nullptr;
    if (options_.with_code && !is_interpreted) {
      LOCUS_ASSIGN(block, material_.code_at(id));
    }
    const auto [entry, is_new] =
        code_ids_.try_emplace({location.image, block, frames.back(), is_interpreted}, code_.size());
    if (is_new) {
      code_.push_back(
          {location.image,
           block,
           {},
           {location.image == kNone ? "[unknown]" : profile_.images[location.image].path,
            chosen_.contains(frames.back()) ? "" : symbols_.label(frames.back()), is_interpreted}});
    }
    SampledCode& code = code_[entry->second];
    code.listing.cost += cost;
    code.listing.locations.push_back(id);
    code.places.try_emplace(location.offset, SampledPlace{position}).first->second.cost += cost;
    return {};
  }

  LineEntry& line_at(profile::ImageId image, const SourcePosition& position) {
    return lines_.try_emplace({position.line == 0 ? "" : position.file, position.line}, LineEntry{image})
        .first->second;
  }

  std::optional<Vma> vma_of(const SampledCode& code, FileOffset offset) const {
    return profile_.vma_of({.image = code.image, .offset = offset});
  }

  // Data among the code can lead a disassembler astray, but a sample is always at an instruction's start.
  Result<std::vector<symbolize::Instruction>> decode(const SampledCode& code, const arch::Arch& arch,
                                                     Vma base) const {
    constexpr int kMostRestarts = 50;
    const profile::CodeBlock& block = *code.block;
    LOCUS_ASSIGN(auto decoded,
                 symbolize::disassemble(arch, block.mode, block.bytes, base, options_.disassembler));
    int restarts = 0;
    for (const auto& place : code.places) {
      const uint64_t at = place.first - block.offset;
      const auto next = std::partition_point(decoded.begin(), decoded.end(),
                                             [&](const auto& each) { return each.vma < base + at; });
      if ((next != decoded.end() && next->vma == base + at) || ++restarts > kMostRestarts) continue;
      decoded.erase(next == decoded.begin() ? next : std::prev(next), decoded.end());
      LOCUS_ASSIGN(const auto rest,
                   symbolize::disassemble(arch, block.mode, block.bytes.substr(static_cast<size_t>(at)),
                                          base + at, options_.disassembler));
      decoded.insert(decoded.end(), rest.begin(), rest.end());
    }
    return decoded;
  }

  // None for an instruction that is no part of the function.
  std::optional<SourcePosition> position_of(const SampledCode& code, FileOffset offset) const {
    const profile::CodeBlock& block = *code.block;
    const auto frames = symbolize::code_frames_at(block, offset);
    const bool is_host = code.listing.host.empty();
    for (const profile::CodeFrame& frame : frames) {
      if (block.texts[frame.function] == symbols_[*chosen_.begin()].name)
        return SourcePosition{block.texts[frame.file], frame.line,
                              &frame == frames.data() ? "" : block.texts[frames[0].function]};
    }
    constexpr uint64_t kBytesAfterLastSample = 16;
    const bool is_among_samples = frames.empty() && offset >= code.places.begin()->first &&
                                  offset < code.places.rbegin()->first + kBytesAfterLastSample &&
                                  symbolize::holds_instruction(block, offset);
    return (is_host && !block.is_excerpt) || is_among_samples ? std::optional(SourcePosition())
                                                              : std::nullopt;
  }

  Result<void> add_instructions(const SampledCode& code, std::map<FileOffset, AnnotatedInstruction>& rows) {
    const profile::CodeBlock& block = *code.block;
    const profile::Image& image = profile_.images[code.image];
    const arch::Arch* arch = arch::from_name(image.arch.empty() ? profile_.recordings[0].arch : image.arch);
    if (arch == nullptr)
      return fail("the architecture of {} is not known; --no-code gives the lines", image.path);
    const Vma base = vma_of(code, block.offset).value_or(Vma(block.offset.value));
    LOCUS_ASSIGN(const auto decoded, decode(code, *arch, base));
    // A module's calls are not linked yet.
    const bool has_targets = image.kind != profile::ImageKind::module;
    std::set<Vma> jumped_to;
    for (const symbolize::Instruction& instruction : decoded) {
      if (instruction.target && has_targets) jumped_to.insert(*instruction.target);
    }
    bool skipped = false;
    for (const symbolize::Instruction& instruction : decoded) {
      const FileOffset offset = block.offset + (instruction.vma - base);
      const auto position = position_of(code, offset);
      const bool follows_gap = skipped;
      skipped = !position && !code.places.contains(offset);
      if (skipped) continue;
      const bool leaves =
          has_targets && instruction.target && *instruction.target - base >= block.bytes.size();
      const auto target = leaves ? to_offset(image.segments, *instruction.target) : std::nullopt;
      rows[offset] = {.text = instruction.text,
                      .target = target ? material_.function_at(code.image, *target) : "",
                      .is_jumped_to = jumped_to.contains(instruction.vma),
                      .follows_gap = follows_gap && !rows.empty(),
                      .position = position.value_or(SourcePosition())};
    }
    return {};
  }

  Result<void> add_listing(SampledCode& code) {
    std::map<FileOffset, AnnotatedInstruction> rows;
    if (code.block != nullptr) LOCUS_TRY(add_instructions(code, rows));
    for (const auto& [offset, place] : code.places) {
      // The interpreter runs every line with the same instructions.
      rows[offset].position = code.listing.is_interpreted ? SourcePosition() : place.position;
      rows[offset].cost = place.cost;
    }
    for (auto& [offset, row] : rows) {
      row.offset = offset;
      row.vma = vma_of(code, offset);
      row.source = material_.source_line(code.image, row.position.file, row.position.line);
      if (row.position.line != 0) line_at(code.image, row.position);
      code.listing.instructions.push_back(std::move(row));
    }
    result_.listings.push_back(std::move(code.listing));
    return {};
  }

  // Every line that has code, with those around it.
  void add_lines() {
    constexpr uint32_t kLinesAround = 3;
    std::map<std::pair<std::string, uint32_t>, AnnotatedLine> rows;
    for (const auto& [key, entry] : lines_) {
      const auto& [file, line] = key;
      rows[key] = {file, line, material_.source_line(entry.image, file, line), entry.cost};
      for (uint32_t step = 0; line != 0 && step <= 2 * kLinesAround; ++step) {
        const uint32_t near = line - kLinesAround + step;
        if (auto text = material_.source_line(entry.image, file, near))
          rows.try_emplace({file, near}, AnnotatedLine{file, near, std::move(text)});
      }
    }
    for (auto& [key, row] : rows) {
      if (row.source || row.cost.all.samples > 0) result_.lines.push_back(std::move(row));
    }
  }

  const profile::Profile& profile_;
  const query::Symbols& symbols_;
  const std::set<query::SymbolId>& chosen_;
  const AnnotateOptions& options_;
  AnnotationMaterial& material_;

  EventAnnotation result_;
  std::map<std::pair<std::string, uint32_t>, LineEntry> lines_;
  std::vector<SampledCode> code_;
  // By image, block, outermost function, and whether it is interpreted.
  std::map<std::tuple<profile::ImageId, const profile::CodeBlock*, query::SymbolId, bool>, size_t> code_ids_;
};

}  // namespace

Result<Annotation> annotate(const profile::Profile& profile, const AnnotateOptions& options,
                            const Warn& warn) {
  if (profile.samples.empty())
    return fail("the profile has no samples; record for longer, or at a higher rate with -F");
  for (const std::string& directory : options.source_dirs) LOCUS_TRY(RootDir::open(directory));
  const query::Symbols symbols(profile);
  const query::MetricTable table = query::find_metrics(profile);
  LOCUS_ASSIGN(const std::vector<query::SymbolId> named, query::find_symbols(symbols, options.function));
  const std::vector<LeafAmounts> leaves = count_leaves(profile, table, symbols, named);
  LOCUS_ASSIGN(const auto chosen, choose_function(symbols, options.function.text, named, leaves));
  LOCUS_ASSIGN(auto finder, symbolize::ImageFinder::create(options.search, profile));
  AnnotationMaterial material(profile, options, std::move(finder), warn);

  Annotation annotation{symbols.label(*chosen.begin()), std::string(symbols.home(*chosen.begin()))};
  for (size_t index = 0; index < leaves.size(); ++index) {
    LOCUS_ASSIGN(EventAnnotation event,
                 Annotator(profile, symbols, chosen, options, material).run(leaves[index]));
    event.metric = table.metrics[index];
    if (event.cost.all.samples > 0) annotation.events.push_back(std::move(event));
  }
  return annotation;
}

Result<std::vector<HotCode>> annotate_hottest(const query::Symbols& symbols,
                                              const symbolize::LateSearch& search, size_t count,
                                              const Warn& warn) {
  const profile::Profile& profile = symbols.profile();
  std::vector<uint64_t> at_location(profile.locations.size());
  for (const profile::Sample& sample : profile.samples) {
    if (sample.stack != kNone) at_location[profile.stacks[sample.stack].location] += sample.count;
  }
  struct Hot {
    uint64_t samples = 0;
    query::SymbolId function = 0;
    LeafAmounts leaves;
  };
  std::vector<Hot> functions(symbols.size());
  for (profile::LocationId id = 0; id < at_location.size(); ++id) {
    const profile::Location& location = profile.locations[id];
    const bool has_code = location.kind == profile::FrameKind::native || !profile.embedded.blocks.empty();
    if (at_location[id] == 0 || !has_code || location.frame_count == 0) continue;
    Hot& hot = functions[symbols.at(id).back()];
    hot.samples += at_location[id];
    hot.function = symbols.at(id).back();
    hot.leaves[id] = {at_location[id]};
  }
  std::ranges::stable_sort(functions, std::greater(), &Hot::samples);

  const AnnotateOptions options{.search = search, .with_source = false};
  LOCUS_ASSIGN(auto finder, symbolize::ImageFinder::create(search, profile));
  AnnotationMaterial material(profile, options, std::move(finder), warn);
  std::vector<HotCode> code;
  for (const Hot& hot : std::span(functions).first(std::min(count, functions.size()))) {
    Result<EventAnnotation> event =
        Annotator(profile, symbols, {hot.function}, options, material).run(hot.leaves);
    if (!event) {
      material.warn_once(event.error().message);
      continue;
    }
    for (CodeListing& listing : event->listings) {
      if (!listing.instructions.front().text.empty()) code.push_back({hot.function, std::move(listing)});
    }
  }
  return code;
}

}  // namespace locus::output
