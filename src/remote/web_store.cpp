#include "io/paths.hpp"
#include "remote/recent.hpp"
#include "remote/stores.hpp"

namespace gpudiff::remote {
namespace {

std::string web_refusal(long status) {
  if (status == 401 || status == 403)
    return formatted("access is denied (HTTP {}); a signed address may have expired, or be for one file alone", status);
  return formatted("the server refused it with HTTP {}", status);
}

[[noreturn]] void fail_web_refusal(std::string const& address, long status) {
  fail_remote("{}: {}", address, web_refusal(status));
}

class web final : public store {
 public:
  web(network through, std::function<std::string(std::string const&)> url_of)
      : network_{std::move(through)}, url_of_{std::move(url_of)} {}

  [[nodiscard]] std::optional<file_status> status(std::string const& path) const override {
    auto const found = look_up(path);
    if (found->facts) return found->facts->status_at(path);
    if (!found->is_absent() && !is_optional_neighbour(path)) fail_web_refusal(path, found->status);
    return std::nullopt;
  }

  [[nodiscard]] std::optional<std::string> obstacle(std::string const& path) const override {
    auto const found = look_up(path);
    return found->facts || found->is_absent() ? std::nullopt : std::optional{web_refusal(found->status)};
  }

  [[nodiscard]] std::vector<std::string> list(std::string const& folder) const override {
    fail(errc::unsupported, "{}: a web server cannot list a folder; name a file or a shard index", folder);
  }

  [[nodiscard]] std::shared_ptr<input_file const> open(std::string const& path) const override {
    auto const found = look_up(path);
    if (found->is_absent()) fail(errc::io, "cannot open: the server has no such file (HTTP {})", found->status);
    if (!found->facts) fail_web_refusal(path, found->status);
    return cached_file(network_.cache, {path, *found->facts, [path, file = found->file](wanted_range const& range) {
                                          reply answer = file->get(range);
                                          if (answer.status == 401 || answer.status == 403)
                                            fail_web_refusal(path, answer.status);
                                          return answer;
                                        }});
  }

 private:
  struct finding {
    std::shared_ptr<redirected_file> file;
    long status;
    std::optional<object_facts> facts;

    [[nodiscard]] bool is_absent() const { return status == 404 || status == 410; }
  };

  std::shared_ptr<finding const> look_up(std::string const& path) const {
    if (path.ends_with('/')) fail_remote("{}: a web server cannot list a folder; name a file or a shard index", path);
    return findings_.get(path, [&] {
      auto file = std::make_shared<redirected_file>(network_.requests, http_request{path, url_of_(path)});
      reply const answer = ask_for_first_byte([&](wanted_range const& range) { return file->get(range); });
      // Some sites answer for every missing file with their front page.
      if (is_optional_neighbour(path) && answer.header("content-type").starts_with("text/html") && answer.is_success())
        return finding{file, 404, std::nullopt};
      return finding{file, answer.status, shows_file(answer) ? std::optional{facts_in(path, answer)} : std::nullopt};
    });
  }

  network network_;
  std::function<std::string(std::string const&)> url_of_;
  mutable recent<finding> findings_;
};

}  // namespace

std::unique_ptr<store const> web_store(network through, std::function<std::string(std::string const&)> url_of) {
  return std::make_unique<web const>(std::move(through), std::move(url_of));
}

}  // namespace gpudiff::remote
