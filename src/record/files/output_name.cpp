#include "record/files/output_name.h"

#include <cstdlib>

#include "host/machine.h"

namespace locus::record {

Result<std::string> expand_output_path(std::string_view pattern, int32_t pid) {
  std::string path;
  while (!pattern.empty()) {
    size_t used = 2;
    if (pattern.starts_with("%h")) {
      path += host::this_machine().name;
    } else if (pattern.starts_with("%p")) {
      path += std::to_string(pid);
    } else if (pattern.starts_with("%q")) {
      const size_t close = pattern.find('}');
      if (!pattern.starts_with("%q{") || close == std::string_view::npos)
        return fail("%q needs a variable, as in %q{{RANK}}");
      const std::string variable(pattern.substr(3, close - 3));
      const char* value = std::getenv(variable.c_str());
      if (value == nullptr) return fail("the variable {} in the output's name is not set", variable);
      path += value;
      used = close + 1;
    } else {
      path += pattern[0];
      used = pattern.starts_with("%%") ? 2 : 1;
    }
    pattern.remove_prefix(used);
  }
  return path;
}

}  // namespace locus::record
