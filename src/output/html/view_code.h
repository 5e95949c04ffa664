// The source lines and the instructions that a page has.
#pragma once

#include "output/annotate/annotation.h"
#include "output/html/view.h"
#include "output/interner.h"
#include "output/json.h"

namespace locus::output {

// Holds references to the symbols and the options. Its numbers count from 1, and 0 is none.
class ViewCode {
 public:
  // `functions` gives each symbol its number in the page.
  ViewCode(const query::Symbols& symbols, const ViewOptions& options, Interner<uint32_t>& functions);

  uint32_t line_number(query::SymbolId function, profile::StringId file, uint32_t line);
  uint32_t instruction_number(profile::LocationId location) const;
  // The members files, lines, listings and codeProblem of an open object.
  void write_json(JsonWriter& json);

 private:
  using Line = std::tuple<query::SymbolId, uint32_t, uint32_t>;  // with the file's number and the line

  void write_file(std::string_view path, const std::vector<uint32_t>& line_ids,
                  std::vector<std::string>& texts, JsonWriter& json);
  void write_listings(JsonWriter& json);

  const query::Symbols& symbols_;
  const ViewOptions& options_;
  Interner<uint32_t>& functions_;
  Interner<std::string_view> files_;
  Interner<Line> lines_;
  std::vector<HotCode> code_;
  std::string code_problem_;
  absl::flat_hash_map<profile::LocationId, uint32_t> instructions_;
};

}  // namespace locus::output
