// The whole screen of the terminal on stdout, and single keys from stdin. The terminal is put back as it
// was when this is destroyed, when locus is suspended, and when a signal or a crash ends it.
#pragma once

#include <string>
#include <vector>

#include "base/result.h"

namespace locus::output {

struct ScreenLine {
  enum class Style : uint8_t { plain, bold, inverse };
  std::string text;  // printable
  Style style = Style::plain;
};

struct ScreenSize {
  size_t columns = 80;
  size_t rows = 24;

  bool operator==(const ScreenSize&) const = default;
};

// There is one at a time.
class Terminal {
 public:
  // Whether stdout is a terminal that can move its cursor.
  static bool is_usable();

  Terminal();
  ~Terminal();
  Terminal(const Terminal&) = delete;
  Terminal& operator=(const Terminal&) = delete;

  // Waits for keys. Arrows come as h, j, k and l, Enter as a newline, and Escape as h.
  std::string read_keys(int timeout_ms);
  static ScreenSize size();
  // The window has changed its size, or was a shell's for a while, since the last draw().
  bool needs_drawing() const;
  Result<void> draw(const std::vector<ScreenLine>& lines);

 private:
  bool has_keys_;
  ScreenSize drawn_size_;
};

}  // namespace locus::output
