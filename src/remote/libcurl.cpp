#include "remote/libcurl.hpp"

#include <dlfcn.h>

#include <memory>

#include "core/text.hpp"
#include "remote/settings.hpp"

namespace gpudiff::remote {
namespace {

void* open_libcurl() {
  std::string const chosen = variable({"GPUDIFF_LIBCURL"});
  std::vector<std::string> const names =
      chosen.empty() ? std::vector<std::string>{"libcurl.so.4", "libcurl-gnutls.so.4"} : std::vector{chosen};
  for (std::string const& name : names) {
    if (void* const library = ::dlopen(name.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  }
  fail_remote(
      "remote inputs need {}, which cannot be loaded; install the package libcurl4 (Debian, Ubuntu) or libcurl "
      "(Red Hat, conda), or name the file in GPUDIFF_LIBCURL",
      names[0]);
}

libcurl load_libcurl() {
  void* const library = open_libcurl();
  auto const bind = [&]<typename Function>(Function& function, char const* name) {
    function = reinterpret_cast<Function>(::dlsym(library, name));
    if (function == nullptr) fail_remote("the libcurl that was loaded has no {}", name);
  };
  libcurl found{};
  bind(found.init, "curl_easy_init");
  bind(found.cleanup, "curl_easy_cleanup");
  bind(found.reset, "curl_easy_reset");
  bind(found.set, "curl_easy_setopt");
  bind(found.perform, "curl_easy_perform");
  bind(found.get, "curl_easy_getinfo");
  bind(found.describe, "curl_easy_strerror");
  bind(found.escape, "curl_easy_escape");
  bind(found.release, "curl_free");
  bind(found.parse_date, "curl_getdate");
  bind(found.append, "curl_slist_append");
  bind(found.release_list, "curl_slist_free_all");
  decltype(&curl_global_init) start = nullptr;
  bind(start, "curl_global_init");
  if (CURLcode const code = start(CURL_GLOBAL_DEFAULT); code != CURLE_OK)
    fail_remote("libcurl cannot start: {}", found.describe(code));
  return found;
}

}  // namespace

libcurl const& curl() {
  static libcurl const loaded = load_libcurl();
  return loaded;
}

std::string escaped(std::string_view text) {
  if (text.empty()) return {};  // libcurl takes a length of 0 to mean "measure it".
  std::unique_ptr<char, decltype(&curl_free)> const result{
      curl().escape(nullptr, text.data(), static_cast<int>(text.size())), curl().release};
  if (!result) throw std::bad_alloc{};
  return result.get();
}

std::string escaped_path(std::string_view path) { return replace_all(escaped(path), "%2F", "/"); }

}  // namespace gpudiff::remote
