#include "remote/hub_revision.hpp"

#include <set>

#include "core/json.hpp"
#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"

namespace gpudiff::remote {
namespace {

bool is_commit(std::string const& word) {
  return word.size() == 40 && word.find_first_not_of("0123456789abcdef") == std::string::npos;
}

std::string cache_folder(hub_settings const& settings, hub_address const& address) {
  return join_path(settings.cache, formatted("{}--{}", address.kind, replace_all(address.repository, "/", "--")));
}

void add_file(hub_revision& revision, std::string path, object_facts facts) {
  // Such a path would lead out of the local cache's folder.
  std::vector<std::string> const parts = split(path, '/');
  if (contains(parts, "") || contains(parts, ".") || contains(parts, "..") || contains(path, '\0')) return;
  revision.entries[path] = std::move(facts);
  while (!(path = parent_of(path)).empty()) revision.entries[path] = {.is_folder = true};
}

hub_revision pin_in_cache(hub_settings const& settings, hub_address const& address) {
  std::string const folder = cache_folder(settings, address);
  std::string const reference = formatted("{}/refs/{}", folder, address.revision);
  std::string const commit =
      is_regular_file(reference) ? std::string{trimmed(read_whole_file(reference, 4096))} : address.revision;
  hub_revision revision{commit, formatted("{}/snapshots/{}", folder, commit)};
  if (!is_commit(commit) || !is_folder(revision.snapshot))
    fail_remote("{}: HF_HUB_OFFLINE is set, and this is not in the cache {}", address.root(), settings.cache);
  for (std::string const& name : files_below(revision.snapshot)) {
    std::string const path = join_path(revision.snapshot, name);
    if (std::optional<file_status> const status = status_of(path)) {
      // A blob is named after its hash, which is what the hub would have said.
      std::string const blob = canonical_path(path);
      add_file(revision, name,
               {.size = status->size,
                .modified_ns = status->modified_ns,
                .version = file_name_of(parent_of(blob)) == "blobs" ? file_name_of(blob) : commit});
    }
  }
  return revision;
}

value json_in(hub_settings const& settings, hub_address const& address, reply const& answer) {
  if (!answer.is_success()) fail_hub_refusal(settings, address.root(), answer);
  try {
    return parse_json(answer.body);
  } catch (error const&) {
    fail_remote("{}: the reply is not the hub's JSON; check HF_ENDPOINT", address.root());
  }
}

/// From `Link: <URL>; rel="next"`. Empty on the last page.
std::string next_page(reply const& answer) {
  std::string const links = answer.header("link");
  std::size_t const relation = std::min(links.find("rel=\"next\""), links.find("rel=next"));
  std::size_t const open = relation == std::string::npos ? relation : links.rfind('<', relation);
  if (open == std::string::npos) return {};
  std::string const link = links.substr(open + 1, links.find('>', open) - open - 1);
  // A mirror passes on the hub's own links, but must be asked itself.
  std::size_t const query = link.find('?');
  return answer.url.substr(0, answer.url.find('?')) + (query == std::string::npos ? "" : link.substr(query));
}

}  // namespace

http_request hub_request(hub_settings const& settings, std::string name, std::string const& target) {
  http_request wanted{std::move(name), settings.endpoint + target};
  if (!settings.token.empty()) wanted.private_headers = {"Authorization: Bearer " + settings.token};
  return wanted;
}

void fail_hub_refusal(hub_settings const& settings, std::string const& name, reply const& answer) {
  std::string const code = answer.header("x-error-code");
  bool const has_token = !settings.token.empty();
  if (settings.withholds_token && (answer.status == 401 || answer.status == 403)) {
    fail_remote(
        "{}: the hub has no such repository, or it needs a token, and HF_HUB_DISABLE_IMPLICIT_TOKEN forbids sending "
        "one",
        name);
  }
  if (code == "GatedRepo") {
    fail_remote("{}: the model is gated; accept its terms on the hub, and {}", name,
                has_token ? "see that the token may read gated models" : "set HF_TOKEN or run `hf auth login`");
  }
  if (code == "RevisionNotFound") fail_remote("{}: the repository has no such branch, tag or commit", name);
  if (answer.status == 401 && has_token && code != "RepoNotFound")
    fail_remote("{}: the hub does not accept the token; check HF_TOKEN, or run `hf auth login`", name);
  if (code == "RepoNotFound" || answer.status == 401 || answer.status == 404) {
    fail_remote("{}: the hub has no such repository or revision, or it is private and {}", name,
                has_token ? "the token may not read it" : "needs HF_TOKEN");
  }
  fail_remote("{}: the hub refused the request with HTTP {}", name, answer.status);
}

hub_revision pin_revision(client& requests, hub_settings const& settings, hub_address const& address) {
  if (settings.is_offline) return pin_in_cache(settings, address);
  std::string const api = formatted("/api/{}/{}", address.kind, escaped_path(address.repository));
  value const about =
      json_in(settings, address,
              requests.follow(hub_request(settings, address.root(), api + "/revision/" + escaped(address.revision))));
  std::string const& commit = about["sha"].text();
  if (!is_commit(commit)) fail_remote("{}: the hub names no commit for it; check HF_ENDPOINT", address.root());
  hub_revision revision{commit, formatted("{}/snapshots/{}", cache_folder(settings, address), commit)};
  std::int64_t const modified_ns = nanoseconds_in(about["lastModified"].text());

  http_request page = hub_request(settings, address.root(), formatted("{}/tree/{}?recursive=true", api, commit));
  for (std::set<std::string> seen; seen.insert(page.url).second;) {
    reply const answer = requests.follow(page);
    value const items = json_in(settings, address, answer);
    for (value const& item : items.items()) {
      if (item["type"].text() != "file") continue;
      std::string const& hash = item["lfs"].is_null() ? item["oid"].text() : item["lfs"]["oid"].text();
      // A gated model's hashes are shown as stars.
      bool const has_hash = !hash.empty() && !contains(hash, '*');
      add_file(revision, item["path"].text(),
               {.size = item["size"].if_count().value_or(0),
                .modified_ns = modified_ns,
                .version = has_hash ? hash : commit});
    }
    std::string next = next_page(answer);
    if (next.empty()) return revision;
    page = redirected(std::move(page), std::move(next));
  }
  fail_remote("{}: the hub's listing goes round in a circle", address.root());
}

}  // namespace gpudiff::remote
