#pragma once

#include <curl/curl.h>

#include <string>
#include <string_view>

namespace gpudiff::remote {

/// The functions of libcurl that are used. It is loaded when first needed, so that the binary runs without it.
struct libcurl {
  decltype(&curl_easy_init) init;
  decltype(&curl_easy_cleanup) cleanup;
  decltype(&curl_easy_reset) reset;
  decltype(&curl_easy_setopt) set;
  decltype(&curl_easy_perform) perform;
  decltype(&curl_easy_getinfo) get;
  decltype(&curl_easy_strerror) describe;
  decltype(&curl_easy_escape) escape;
  decltype(&curl_free) release;
  decltype(&curl_getdate) parse_date;
  decltype(&curl_slist_append) append;
  decltype(&curl_slist_free_all) release_list;
};

/// Throws a `remote_error` that names the package if the library is missing.
libcurl const& curl();

/// Percent-encodes all but letters, digits and `-._~`.
std::string escaped(std::string_view text);
/// Likewise, but keeps each `/`.
std::string escaped_path(std::string_view path);

}  // namespace gpudiff::remote
