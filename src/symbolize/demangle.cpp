#include "symbolize/demangle.h"

#define HAVE_DECL_BASENAME 1  // or libiberty.h declares one that conflicts with glibc's
#include <libiberty/demangle.h>

#include <csetjmp>
#include <memory>
#include <vector>

#include "symbolize/plain_manglings.h"

namespace locus::symbolize {
namespace {

// The demanglers work on the stack, in proportion to their input.
constexpr size_t kMaxMangledSize = 4096;
constexpr size_t kMaxDemangledSize = 32768;

struct DemangledText {
  std::string text;
  std::jmp_buf too_long;
};

// Back references let a short name stand for gigabytes, and a jump is the only way to stop libiberty.
void append_demangled(const char* piece, size_t size, void* opaque) {
  auto& output = *static_cast<DemangledText*>(opaque);
  if (output.text.size() + size > kMaxDemangledSize) std::longjmp(output.too_long, 1);
  output.text.append(piece, size);
}

bool run_demangler(decltype(&rust_demangle_callback) demangler, const char* symbol, int options,
                   DemangledText& output) {
  output.text.clear();
  if (setjmp(output.too_long) != 0) return false;
  return demangler(symbol, options, append_demangled, &output) != 0;
}

// In Rust's newer scheme, "FG" or "DG" and a number in base 62 bind that many lifetimes. libiberty counts
// through them even where it prints nothing, which can take years. A crate's hash ("Cs" and 11 digits) may
// look the same by chance; it is never shown, so it is changed. False for a name with any other such number.
bool defuse_lifetimes(std::string& name) {
  constexpr std::string_view kDigits = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  for (size_t at = name.find('G'); at != std::string::npos; at = name.find('G', at + 1)) {
    const size_t end = name.find_first_not_of(kDigits, at);
    if (name[at - 1] != 'F' && name[at - 1] != 'D') continue;
    if (end == std::string::npos || name[end] != '_' || end - at <= 3) continue;
    const size_t hash = name.rfind("Cs", at);
    if (hash == std::string::npos || end - hash > 13) return false;
    name[at] = '0';
  }
  return true;
}

// D's decoder cannot be stopped, so the size of its result is bounded first. "Q" and a distance in base 26
// stand for an earlier name or type, and a type may hold any of the references between the two.
bool expands_modestly(std::string_view name) {
  constexpr double kLargest = 16 << 20;
  std::vector<double> size_up_to(name.size() + 1);
  for (size_t at = 0; at < name.size(); ++at) {
    size_up_to[at + 1] = size_up_to[at] + 1;
    if (name[at] != 'Q') continue;
    size_t distance = 0;
    size_t digit = at + 1;
    for (; digit < name.size() && std::isupper(static_cast<uint8_t>(name[digit])) != 0 && distance <= at;
         ++digit)
      distance = distance * 26 + static_cast<size_t>(name[digit] - 'A');
    if (digit == name.size() || std::islower(static_cast<uint8_t>(name[digit])) == 0) continue;
    distance = distance * 26 + static_cast<size_t>(name[digit] - 'a');
    if (distance <= at && std::isdigit(static_cast<uint8_t>(name[at - distance])) == 0)
      size_up_to[at + 1] += size_up_to[at] - size_up_to[at - distance];
  }
  return size_up_to.back() <= kLargest;
}

std::optional<std::string> take_result(char* allocated) {
  const std::unique_ptr<char, decltype(&std::free)> text(allocated, &std::free);
  if (!text || std::string_view(text.get()).size() > kMaxDemangledSize) return std::nullopt;
  return text.get();
}

std::optional<std::string> decode_d(std::string_view symbol) {
  if (!symbol.starts_with("_D") || !expands_modestly(symbol)) return std::nullopt;
  const size_t clone = std::min(symbol.find('.'), symbol.size());
  const auto name = take_result(dlang_demangle(std::string(symbol.substr(0, clone)).c_str(), DMGL_PARAMS));
  return name ? std::optional(*name + std::string(symbol.substr(clone))) : std::nullopt;
}

}  // namespace

std::string demangle_ada(std::string_view symbol) {
  std::string name(symbol);
  if (name.size() > kMaxMangledSize) return name;
  // libiberty puts what it cannot decode in angle brackets.
  const std::optional<std::string> decoded = take_result(ada_demangle(name.c_str(), DMGL_NO_OPTS));
  return decoded && !decoded->starts_with('<') ? *decoded : name;
}

std::string demangle_gccgo(std::string_view symbol) {
  return decode_gccgo(symbol).value_or(std::string(symbol));
}

std::string demangle(std::string_view symbol) {
  std::string name(symbol);
  if (name.size() > kMaxMangledSize) return name;
  if (!name.starts_with("_Z") && !name.starts_with("_R")) {
    for (const auto decode : {decode_d, decode_gfortran, decode_flang, decode_objective_c, decode_ocaml}) {
      if (std::optional<std::string> decoded = decode(symbol)) return std::move(*decoded);
    }
    return name;
  }
  if (name.starts_with("_R") && !defuse_lifetimes(name)) return std::string(symbol);
  DemangledText output;
  // Rust's older names are valid C++ names too, so Rust goes first.
  if (run_demangler(rust_demangle_callback, name.c_str(), DMGL_NO_OPTS, output) ||
      run_demangler(cplus_demangle_v3_callback, name.c_str(), DMGL_PARAMS | DMGL_ANSI | DMGL_NO_RECURSE_LIMIT,
                    output)) {
    return std::move(output.text);
  }
  return std::string(symbol);
}

}  // namespace locus::symbolize
