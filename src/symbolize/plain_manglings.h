// The manglings that only join names and escape characters, for which libiberty has no decoder. Each gives
// nothing for a symbol that is not of its form.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace locus::symbolize {

std::optional<std::string> decode_gfortran(std::string_view symbol);     // __mod_MOD_f
std::optional<std::string> decode_flang(std::string_view symbol);        // _QMmodPf
std::optional<std::string> decode_objective_c(std::string_view symbol);  // _i_Class_Category_with_
std::optional<std::string> decode_ocaml(std::string_view symbol);        // camlMod__f_123, camlMod.f_123
std::optional<std::string> decode_gccgo(std::string_view symbol);        // net_1http.read__all

}  // namespace locus::symbolize
