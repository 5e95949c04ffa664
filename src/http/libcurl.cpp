#include "http/libcurl.h"

#include <dlfcn.h>

namespace locus::http {

Result<Libcurl> load_libcurl() {
#if LOCUS_CAN_DLOPEN
  for (const char* name : {"libcurl.so.4", "libcurl-gnutls.so.4"}) {
    void* library = dlopen(name, RTLD_LAZY | RTLD_LOCAL);
    if (library == nullptr) continue;
    const auto find = [&]<typename Function>(Function& function, const char* symbol) {
      function = reinterpret_cast<Function>(dlsym(library, symbol));
      return function != nullptr;
    };
    Libcurl curl;
    if (find(curl.init, "curl_easy_init") && find(curl.cleanup, "curl_easy_cleanup") &&
        find(curl.set, "curl_easy_setopt") && find(curl.perform, "curl_easy_perform") &&
        find(curl.get, "curl_easy_getinfo") && find(curl.describe, "curl_easy_strerror"))
      return curl;
  }
  return fail("reaching a server needs libcurl.so.4, which cannot be loaded\ninstall libcurl4");
#else
  return fail(
      "the static locus cannot push or read from a server, as it has no libcurl\ncopy the profiles to a "
      "machine with the full "
      "locus");
#endif
}

}  // namespace locus::http
