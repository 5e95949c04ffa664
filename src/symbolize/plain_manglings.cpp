#include "symbolize/plain_manglings.h"

#include <absl/strings/ascii.h>

#include <algorithm>

#include "base/text.h"

namespace locus::symbolize {
namespace {

std::optional<char> escaped_byte(std::string_view text) {
  const auto byte = text.size() >= 2 ? parse_number<uint8_t>(text.substr(0, 2), 16) : std::nullopt;
  return byte && *byte != 0 ? std::optional(static_cast<char>(*byte)) : std::nullopt;
}

}  // namespace

std::optional<std::string> decode_gfortran(std::string_view symbol) {
  constexpr std::string_view kJoint = "_MOD_";
  const size_t joint = symbol.find(kJoint);
  if (!symbol.starts_with("__") || joint == std::string_view::npos || !absl::ascii_islower(symbol[2]))
    return std::nullopt;
  return fmt::format("{}::{}", symbol.substr(2, joint - 2), symbol.substr(joint + kJoint.size()));
}

// Names are in lower case, and a capital opens each: a module, a submodule, a host, and the procedure.
std::optional<std::string> decode_flang(std::string_view symbol) {
  if (!symbol.starts_with("_Q") || symbol.size() < 4 || !absl::ascii_isupper(symbol[2])) return std::nullopt;
  std::string name;
  char tag = 0;
  for (const char letter : symbol.substr(2)) {
    if (!absl::ascii_isupper(letter)) {
      name += letter;
      continue;
    }
    tag = letter;
    if (std::string_view("MSFP").find(tag) == std::string_view::npos) return std::nullopt;
    if (!name.empty() && name.back() != ':') name += "::";
  }
  return tag == 'P' ? std::optional(name) : std::nullopt;
}

// The GNU runtime's form. An underscore in a selector cannot be told from a colon.
std::optional<std::string> decode_objective_c(std::string_view symbol) {
  if (!symbol.starts_with("_i_") && !symbol.starts_with("_c_")) return std::nullopt;
  const size_t class_end = symbol.find('_', 4);
  const size_t category_end =
      class_end == std::string_view::npos ? class_end : symbol.find('_', class_end + 1);
  if (category_end >= symbol.size() - 1 || !absl::ascii_isupper(symbol[3])) return std::nullopt;
  const std::string_view category = symbol.substr(class_end + 1, category_end - class_end - 1);
  std::string selector(symbol.substr(category_end + 1));
  if (selector.back() == '_') std::replace(selector.begin() + 1, selector.end(), '_', ':');
  return fmt::format("{}[{}{} {}]", symbol[1] == 'i' ? '-' : '+', symbol.substr(3, class_end - 3),
                     category.empty() ? "" : fmt::format("({})", category), selector);
}

// Modules are joined by "__". So is the function up to OCaml 5.0, and later by a dot.
std::optional<std::string> decode_ocaml(std::string_view symbol) {
  if (!symbol.starts_with("caml") || symbol.size() < 5 || !absl::ascii_isupper(symbol[4]))
    return std::nullopt;
  symbol.remove_prefix(4);
  if (symbol.find("__") == std::string_view::npos && symbol.find('.') == std::string_view::npos)
    return std::nullopt;
  const size_t serial = symbol.find_last_not_of("0123456789");
  if (serial + 1 < symbol.size() && symbol[serial] == '_') symbol = symbol.substr(0, serial);
  std::string name;
  bool is_in_module = true;
  for (size_t at = 0; at < symbol.size(); ++at) {
    const std::string_view rest = symbol.substr(at);
    const std::optional<char> byte = rest[0] == '$' ? escaped_byte(rest.substr(1)) : std::nullopt;
    if (is_in_module && (rest.starts_with("__") || rest[0] == '.')) {
      at += rest[0] == '.' ? 0 : 1;
      is_in_module = at + 1 < symbol.size() && absl::ascii_isupper(symbol[at + 1]);
      name += '.';
    } else {
      name += byte.value_or(rest[0]);
      at += byte ? 2 : 0;
    }
  }
  return name;
}

// The form of GCC 11 and later.
std::optional<std::string> decode_gccgo(std::string_view symbol) {
  constexpr std::string_view kCodes = "_0123456789abc";
  constexpr std::string_view kMeanings = "_./*,{}[]()\" ;";
  if (symbol.find('.') == std::string_view::npos) return std::nullopt;
  std::string name;
  for (size_t at = 0; at < symbol.size(); ++at) {
    if (symbol[at] != '_') {
      name += symbol[at];
    } else if (const size_t code = ++at < symbol.size() ? kCodes.find(symbol[at]) : kCodes.size();
               code < kCodes.size()) {
      name += kMeanings[code];
    } else if (const auto byte =
                   symbol.substr(at).starts_with('x') ? escaped_byte(symbol.substr(at + 1)) : std::nullopt) {
      name += *byte;
      at += 2;
    } else {
      return std::nullopt;
    }
  }
  return name;
}

}  // namespace locus::symbolize
