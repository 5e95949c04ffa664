#include "query/function_names.h"

#include <algorithm>

namespace locus::query {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr std::string_view kHexDigits = "0123456789abcdef";

// "f" of "f.isra.0.cold", and "f(int)" of "f(int) [clone .isra.0]".
std::string_view without_clone_suffix(std::string_view name) {
  name = name.substr(0, name.find(" [clone ."));
  for (const std::string_view mark :
       {".constprop.", ".isra.", ".part.", ".lto_priv.", ".llvm.", ".__uniq.", ".specialized.", ".cold."}) {
    const size_t at = name.find(mark);
    if (at == std::string_view::npos || name.find_first_of(kDigits, at) != at + mark.size()) continue;
    name = name.substr(0, at);
  }
  if (name.ends_with(".cold")) name.remove_suffix(5);
  // Rust's older mangling ends in a hash that changes with the compiler and its flags.
  const size_t hash = name.rfind("::h");
  const bool has_hash = hash != std::string_view::npos && name.size() - hash == 19 &&
                        name.find_first_not_of(kHexDigits, hash + 3) == std::string_view::npos;
  return has_hash ? name.substr(0, hash) : name;
}

// Removes `mark`, but for its first `kept` bytes, with the digits that follow it.
void erase_number(std::string& name, std::string_view mark, size_t kept, std::string_view digits) {
  const size_t at = name.find(mark);
  if (at == std::string::npos) return;
  const size_t end = std::min(name.find_first_not_of(digits, at + mark.size()), name.size());
  name.erase(at + kept, end - at - kept);
}

// The JVM names a generated class for its address and for the order of its making: "A$$Lambda$14/0x7f0.run".
std::string without_class_numbers(std::string name) {
  for (const std::string_view mark : {"/0x", ".0x", "+0x"}) erase_number(name, mark, 0, kHexDigits);
  erase_number(name, "$$Lambda$", 8, kDigits);
  erase_number(name, "/", 0, kDigits);
  return name;
}

// V8 writes "JS:*parse file.js:12:5": a mark for the tier of the code, and a place that any edit moves.
std::string without_tier_and_line(std::string name) {
  const size_t colon = name.find(':');
  if (colon == std::string::npos) return name;
  const std::string_view tag = std::string_view(name).substr(0, colon);
  if (tag != "JS" && tag != "LazyCompile" && tag != "Function" && tag != "Script") return name;
  name.erase(0, std::min(name.find_first_not_of("*~^+'", colon + 1), name.size()));
  // Only its place tells one anonymous function from another.
  for (int i = 0; i < 2 && !name.starts_with(' '); ++i) {
    const size_t last = name.find_last_not_of(kDigits);
    if (last != std::string::npos && name[last] == ':') name.erase(last);
  }
  return "JS:" + name;
}

// "JS:*parse a.js:12:5" of "JS:*parse file:///srv/a.js:12:5".
std::string without_directory(std::string_view name) {
  const size_t start = std::min(name.find(" /"), name.find(" file:///"));
  if (start == std::string_view::npos) return std::string(name);
  return std::string(name.substr(0, start + 1)).append(name.substr(name.rfind('/') + 1));
}

// The length of the bracket that `text` starts with, or npos if it is never closed.
size_t bracket_length(std::string_view text) {
  int depth = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    if (text[at] == '<' || text[at] == '(') ++depth;
    const bool closes = text[at] == ')' || (text[at] == '>' && text[at - 1] != '-');
    if (closes && --depth == 0) return at + 1;
  }
  return std::string_view::npos;
}

bool skip(std::string_view& text, std::string_view start) {
  if (!text.starts_with(start)) return false;
  text.remove_prefix(start.size());
  return true;
}

// Moves an operator's sign, which may look like a bracket, from `rest` to `bare`.
void take_operator_sign(std::string_view& rest, std::string& bare) {
  const size_t length = rest.starts_with("()") ? 2 : std::min(rest.find_first_not_of("<>=-"), rest.size());
  bare += rest.substr(0, length);
  rest.remove_prefix(length);
  if (rest.starts_with(" <")) rest.remove_prefix(1);
}

// Empty if the brackets do not pair up.
std::string without_brackets(std::string_view rest) {
  std::string bare;
  while (!rest.empty()) {
    if (skip(rest, "(anonymous namespace)::")) continue;
    if (rest.starts_with("[abi:")) {
      rest.remove_prefix(std::min(rest.find(']'), rest.size() - 1) + 1);
    } else if (skip(rest, "operator")) {
      take_operator_sign(rest, bare += "operator");
    } else if (rest[0] == '<' || rest[0] == '(') {
      const size_t length = bracket_length(rest);
      if (length == std::string_view::npos) return "";
      // Go's "pkg.(*T).f", and Rust's "f::<T>".
      if (bare.ends_with('.') && rest.starts_with("(*")) bare += rest.substr(2, length - 3);
      if (bare.ends_with("::")) bare.resize(bare.size() - 2);
      rest.remove_prefix(length);
      for (const std::string_view qualifier : {" const", " volatile", " &&", " &"}) skip(rest, qualifier);
    } else {
      bare += rest[0];
      rest.remove_prefix(1);
    }
  }
  return bare;
}

// Rust's "<Type as Trait>::f" becomes "Type::f".
std::string without_trait(std::string name) {
  const size_t length = name.starts_with('<') ? bracket_length(name) : std::string::npos;
  if (length == std::string::npos) return name;
  const size_t end = std::min(name.find(" as "), length - 1);
  return name.substr(1, std::min(name.find('<', 1), end) - 1) + name.substr(length);
}

}  // namespace

std::string_view without_parameters(std::string_view name) {
  int depth = 0;
  for (size_t at = name.rfind(')') + 1; at-- > 0;) {
    if (name[at] == ')') ++depth;
    if (name[at] == '(' && --depth == 0) return name.substr(0, at);
  }
  return name;
}

std::string lasting_name(std::string_view name, profile::FrameKind kind) {
  if (kind == profile::FrameKind::managed) return without_class_numbers(std::string(name));
  if (kind == profile::FrameKind::jit) return without_tier_and_line(std::string(name));
  return std::string(without_clone_suffix(name));
}

std::string bare_name(std::string_view name, profile::FrameKind kind) {
  if (kind == profile::FrameKind::jit) return without_directory(name);
  std::string lasting = lasting_name(name, kind);
  if (kind == profile::FrameKind::managed || lasting.find_first_of("<([") == std::string::npos)
    return lasting;
  const std::string bare = without_brackets(without_trait(lasting));
  if (bare.empty() || bare.starts_with("::")) return lasting;
  // A template has its return type before it.
  return bare.substr(bare.rfind(' ', bare.find("operator ")) + 1);
}

}  // namespace locus::query
