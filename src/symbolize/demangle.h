// Symbol names as their programmers wrote them.
#pragma once

#include <string>
#include <string_view>

namespace locus::symbolize {

// For the languages whose symbols show what they are: C++, Rust, D, Fortran, Objective-C and OCaml. Any other
// name comes back as it is. Rust's hashes and OCaml's serial numbers are left out.
std::string demangle(std::string_view symbol);

// These two look like C, so the caller must know the language.
std::string demangle_ada(std::string_view symbol);
std::string demangle_gccgo(std::string_view symbol);

}  // namespace locus::symbolize
