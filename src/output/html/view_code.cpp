#include "output/html/view_code.h"

#include <algorithm>

#include "base/text.h"
#include "output/html/view_source.h"
#include "query/function_names.h"

namespace locus::output {
namespace {

constexpr size_t kDisassembledFunctions = 20;  // each takes a run of objdump
constexpr uint32_t kLongestDefinition = 20'000;
constexpr std::string_view kLeftOut = "it was left out by --no-source";

// The name as its definition has it.
std::string own_name(const query::Symbol& symbol) {
  const std::string bare = query::bare_name(symbol.name, symbol.kind);
  return bare.substr(bare.find_last_of(":.# ") + 1);
}

}  // namespace

ViewCode::ViewCode(const query::Symbols& symbols, const ViewOptions& options, Interner<uint32_t>& functions)
    : symbols_(symbols),
      options_(options),
      functions_(functions),
      code_problem_(options.with_source ? "" : kLeftOut) {
  if (!options.with_source) return;
  const Warn note = [this](const std::string& message) {
    if (code_problem_.empty()) code_problem_ = message;
  };
  Result<std::vector<HotCode>> code = annotate_hottest(symbols, options.search, kDisassembledFunctions, note);
  if (code)
    code_ = std::move(*code);
  else
    note(code.error().message);
  uint32_t first = 1;
  for (const auto& [function, listing] : code_) {
    for (const profile::LocationId id : listing.locations) {
      const auto row = std::ranges::lower_bound(listing.instructions, symbols.profile().locations[id].offset,
                                                {}, &AnnotatedInstruction::offset);
      instructions_[id] = first + static_cast<uint32_t>(row - listing.instructions.begin());
    }
    first += static_cast<uint32_t>(listing.instructions.size());
  }
}

uint32_t ViewCode::line_number(query::SymbolId function, profile::StringId file, uint32_t line) {
  if (line == 0 || options_.comparison != nullptr) return 0;
  return 1 + lines_({function, files_(symbols_.profile().strings[file]), line});
}

uint32_t ViewCode::instruction_number(profile::LocationId location) const {
  const auto found = instructions_.find(location);
  return found == instructions_.end() ? 0 : found->second;
}

void ViewCode::write_file(std::string_view path, const std::vector<uint32_t>& line_ids,
                          std::vector<std::string>& texts, JsonWriter& json) {
  Result<std::vector<std::string>> lines = fail("{}", kLeftOut);
  if (options_.with_source)
    lines = read_source_lines(std::string(path), symbols_.profile().recordings.front().start_unix_ns);
  std::map<query::SymbolId, LineRange> ranges;
  for (const uint32_t id : lines ? std::span(line_ids) : std::span<const uint32_t>()) {
    const auto& [function, file, line] = lines_.values()[id];
    if (line > lines->size()) continue;
    texts[id] = trim((*lines)[line - 1]);
    LineRange& range = ranges.try_emplace(function, LineRange{line, line}).first->second;
    range = {std::min(range.first, line), std::max(range.last, line)};
  }
  json.begin_object()
      .key("path")
      .text(printable(path))
      .key("problem")
      .text(lines ? "" : lines.error().message);
  json.key("definitions").begin_array();
  std::vector<bool> is_shown(lines ? lines->size() : 0);
  for (const auto& [function, sampled] : ranges) {
    const auto [first, last] = find_definition(*lines, own_name(symbols_[function]), sampled);
    if (last - first > kLongestDefinition) continue;
    std::fill(is_shown.begin() + first - 1, is_shown.begin() + last, true);
    json.begin_object()
        .key("fn")
        .number(functions_(function))
        .key("first")
        .number(first)
        .key("last")
        .number(last)
        .end_object();
  }
  json.end_array().key("text").begin_object();
  for (size_t line = 0; line < is_shown.size(); ++line) {
    if (is_shown[line]) json.key(std::to_string(line + 1)).text(printable((*lines)[line]));
  }
  json.end_object().end_object();
}

void ViewCode::write_listings(JsonWriter& json) {
  json.key("codeProblem").text(printable(code_problem_)).key("listings").begin_array();
  for (const auto& [function, listing] : code_) {
    json.begin_object().key("fn").number(functions_(function)).key("instructions").begin_array();
    for (const AnnotatedInstruction& each : listing.instructions) {
      json.begin_array().text(fmt::format("{:x}", each.vma ? each.vma->value : each.offset.value));
      json.text(printable(each.target.empty() ? each.text : fmt::format("{} <{}>", each.text, each.target)));
      json.number(each.position.line).end_array();
    }
    json.end_array().end_object();
  }
  json.end_array();
}

void ViewCode::write_json(JsonWriter& json) {
  const std::vector<Line>& lines = lines_.values();
  std::vector<std::vector<uint32_t>> ids_by_file(files_.values().size());
  for (uint32_t id = 0; id < lines.size(); ++id) ids_by_file[std::get<1>(lines[id])].push_back(id);
  std::vector<std::string> texts(lines.size());
  json.key("files").begin_array();
  for (size_t file = 0; file < ids_by_file.size(); ++file)
    write_file(files_.values()[file], ids_by_file[file], texts, json);
  json.end_array().key("lines").begin_array();
  for (uint32_t id = 0; id < lines.size(); ++id) {
    const auto& [function, file, line] = lines[id];
    json.begin_object().key("fn").number(functions_(function)).key("file").number(file);
    json.key("line").number(line).key("text").text(printable(texts[id])).end_object();
  }
  json.end_array();
  write_listings(json);
}

}  // namespace locus::output
