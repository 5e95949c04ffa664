#include "base/result.h"

#include <sys/resource.h>

#include <system_error>

namespace locus::detail {

Failure make_failure(int code, fmt::string_view format, fmt::format_args args) {
  std::string message = fmt::vformat(format, args);
  if (code != 0)
    message += ": " + (code == kStalled ? "nothing reads it" : std::generic_category().message(code));
  if (rlimit files{}; code == EMFILE && getrlimit(RLIMIT_NOFILE, &files) == 0)
    message += fmt::format("\nRLIMIT_NOFILE allows {}: raise it with 'ulimit -n'", files.rlim_cur);
  return Failure(Error{std::move(message), code});
}

}  // namespace locus::detail
