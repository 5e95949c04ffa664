// Fits text into the columns of a terminal. All text here has been through printable().
#pragma once

#include <string>
#include <vector>

#include "output/sink.h"

namespace locus::output {

inline constexpr size_t kNoWidthLimit = SIZE_MAX / 2;

// In terminal cells.
size_t display_width(std::string_view text);
// Cuts the middle out of text that is too wide.
std::string elide(std::string_view text, size_t width);
// The same, but the end goes.
std::string cut_end(std::string_view text, size_t width);
// The same, but template arguments and parameters go first.
std::string shorten_function(std::string_view name, size_t width);
// Writes `text` in lines that break at spaces; those after the first are indented as far as `lead` is long.
void write_wrapped(Sink& out, std::string_view lead, std::string_view text, size_t width);

// "12.3%" with one decimal; never 0% or 100% unless it is exactly that.
std::string format_share(uint64_t part, uint64_t whole);
// "1 sample", "2 samples"
std::string count_of(uint64_t count, std::string_view one, std::string_view many);

class TextTable {
 public:
  // A chain of callers loses its end where other text loses its middle.
  enum class Style { number, text, function, chain };

  void add_column(std::string title, Style style);
  // Makes the cells printable. `lead` goes before the last one, and is never cut.
  void add_row(const std::vector<std::string>& cells, std::string lead = "");
  // Narrows the widest text columns until the table fits.
  void write(Sink& out, size_t width) const;

 private:
  struct Row {
    std::vector<std::string> cells;
    std::string lead;
  };

  std::vector<size_t> fit(size_t width) const;

  std::vector<Style> styles_;
  std::vector<Row> rows_ = {{}};  // the first holds the titles
};

}  // namespace locus::output
