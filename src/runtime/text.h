// Text as runtimes store it.
#pragma once

#include <string>
#include <string_view>

namespace locus::runtime {

// Each unit is a code point of 1, 2 or 4 bytes, or half a pair of surrogates.
std::string utf8_from_units(std::string_view units, unsigned width);

}  // namespace locus::runtime
