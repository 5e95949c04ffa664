// The functions of libcurl that locus needs, loaded when they are first asked for.
#pragma once

#include <curl/curl.h>

#include "base/result.h"

namespace locus::http {

struct Libcurl {
  decltype(&curl_easy_init) init = nullptr;
  decltype(&curl_easy_cleanup) cleanup = nullptr;
  decltype(&curl_easy_setopt) set = nullptr;
  decltype(&curl_easy_perform) perform = nullptr;
  decltype(&curl_easy_getinfo) get = nullptr;
  decltype(&curl_easy_strerror) describe = nullptr;
};

Result<Libcurl> load_libcurl();

}  // namespace locus::http
