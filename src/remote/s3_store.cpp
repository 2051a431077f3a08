#include <algorithm>
#include <set>

#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/paths.hpp"
#include "remote/recent.hpp"
#include "remote/s3_protocol.hpp"
#include "remote/stores.hpp"

namespace gpudiff::remote {
namespace {

struct s3_place {
  std::string address, bucket, key;
};

s3_place s3_place_of(std::string const& address) {
  std::string const rest = canonical_path(address).substr(std::string_view{"s3://"}.size());
  std::size_t const slash = std::min(rest.find('/'), rest.size());
  if (slash == 0) fail_remote("{}: expected s3://BUCKET/KEY", address);
  return {address, rest.substr(0, slash), rest.substr(std::min(slash + 1, rest.size()))};
}

/// Signs and sends requests, each to its bucket's region. Thread-safe.
class s3_service {
 public:
  s3_service(std::shared_ptr<client> requests, s3_settings settings)
      : client_{std::move(requests)}, settings_{std::move(settings)} {}

  /// `target` is an escaped key, or an escaped query.
  reply get(s3_place const& place, std::string const& target, std::optional<wanted_range> const& range = {}) {
    std::unique_lock lock{mutex_};
    std::string const region = regions_.try_emplace(place.bucket, settings_.region).first->second;
    lock.unlock();
    reply answer = get_in(region, place, target, range);
    std::string const named = answer.header("x-amz-bucket-region");
    if (answer.is_success() || named.empty() || named == region || !is_host_label(named)) return answer;
    lock.lock();
    regions_[place.bucket] = named;
    lock.unlock();
    return get_in(named, place, target, range);
  }

  /// Whether the key is good, but may not do this.
  static bool is_denial(reply const& answer) {
    std::string const code = s3_error_code(answer.body);
    return answer.status == 403 && (code.empty() || code == "AccessDenied");
  }

  [[nodiscard]] std::string refusal_in(reply const& answer) const {
    std::string const code = s3_error_code(answer.body);
    std::map<std::string_view, char const*> const meanings{
        {"NoSuchBucket", "there is no such bucket"},
        {"InvalidAccessKeyId", "the server does not know the access key; check AWS_ACCESS_KEY_ID"},
        {"SignatureDoesNotMatch", "the secret key is wrong for the access key; check AWS_SECRET_ACCESS_KEY"},
        {"ExpiredToken", "the session's credentials have expired"},
        {"InvalidToken", "the session token is not valid; check AWS_SESSION_TOKEN"},
        {"RequestTimeTooSkewed", "this machine's clock is too far from the server's"},
        {"AuthorizationHeaderMalformed", "the request was signed for another region; set AWS_REGION"},
        {"InvalidObjectState", "the object is archived; restore it first"}};
    auto const known = meanings.find(code);
    // A server may answer a request without a signature with any of those codes.
    bool const is_unsigned = !settings_.credentials && (answer.status == 401 || answer.status == 403);
    return formatted("{} (HTTP {}{}{})",
                     is_unsigned               ? "access is denied, and " + why_unsigned()
                     : known != meanings.end() ? known->second
                     : is_denial(answer)       ? "access is denied to this key"
                                               : "the server refused the request",
                     answer.status, code.empty() ? "" : ", ", code);
  }

  [[noreturn]] void fail_refused(s3_place const& place, reply const& answer) const {
    fail_remote("{}: {}", place.address, refusal_in(answer));
  }

 private:
  [[nodiscard]] std::string why_unsigned() const {
    return formatted(
        "{}; for a role or a single sign-on, use a profile with `credential_process = aws configure export-credentials "
        "--profile NAME`",
        settings_.unfollowed_setting.empty()
            ? "no AWS key was found"
            : formatted("no key was sent, since gpudiff does not follow {}", settings_.unfollowed_setting));
  }

  reply get_in(std::string const& region, s3_place const& place, std::string const& target,
               std::optional<wanted_range> const& range) {
    http_request wanted{.name = place.address,
                        .url = url_of_bucket(settings_, region, place.bucket) + "/" + target,
                        .ca_file = settings_.ca_file,
                        .range = range,
                        .takes_any_proxy = false};
    if (settings_.credentials)
      wanted.private_headers = signed_headers(wanted.url, settings_.credentials(), region, std::time(nullptr));
    return client_->get(wanted);
  }

  std::shared_ptr<client> client_;
  s3_settings settings_;
  std::mutex mutex_;
  std::map<std::string, std::string> regions_;
};

class buckets final : public store {
 public:
  buckets(network through, s3_settings settings)
      : cache_{std::move(through.cache)},
        service_{std::make_shared<s3_service>(std::move(through.requests), std::move(settings))} {}

  [[nodiscard]] std::optional<file_status> status(std::string const& path) const override {
    finding const found = look_up(s3_place_of(path));
    if (found.denial && !is_optional_neighbour(path)) service_->fail_refused(s3_place_of(path), *found.denial);
    return found.facts ? std::optional{found.facts->status_at(path)} : std::nullopt;
  }

  [[nodiscard]] std::optional<std::string> obstacle(std::string const& path) const override {
    finding const found = look_up(s3_place_of(path));
    return found.denial && !found.is_absent ? std::optional{service_->refusal_in(*found.denial)} : std::nullopt;
  }

  [[nodiscard]] std::vector<std::string> list(std::string const& folder) const override {
    s3_place const place = s3_place_of(folder);
    auto const listed = listing_of(place);
    if (listed->denial) service_->fail_refused(place, *listed->denial);
    std::vector<std::string> names = vector_from(listed->entries, [](auto const& entry) { return entry.first; });
    sort_naturally(names);
    return names;
  }

  [[nodiscard]] std::shared_ptr<input_file const> open(std::string const& path) const override {
    s3_place const place = s3_place_of(path);
    finding const found = look_up(place);
    if (found.denial) service_->fail_refused(place, *found.denial);
    if (!found.facts || found.facts->is_folder) fail(errc::io, "cannot open: there is no such object");
    return cached_file(cache_, {path, *found.facts, [service = service_, place](wanted_range const& range) {
                                  reply answer = service->get(place, escaped_path(place.key), range);
                                  if (answer.status >= 300 && answer.status <= 403)
                                    service->fail_refused(place, answer);
                                  return answer;
                                }});
  }

 private:
  struct listing {
    folder_listing entries{};
    std::optional<reply> denial{};
  };
  struct finding {
    std::optional<object_facts> facts{};
    std::optional<reply> denial{};
    /// There is no such object, though it may be a prefix that cannot be listed.
    bool is_absent = false;
  };

  static std::string question_for(s3_place const& place) { return place.bucket + "/" + place.key; }

  std::shared_ptr<listing const> listing_of(s3_place const& place) const {
    return listings_.get(question_for(place), [&] {
      std::string const prefix = place.key.empty() ? "" : place.key + "/";
      listing found;
      std::set<std::string> tokens;
      for (std::string token;;) {
        reply answer =
            service_->get(place, formatted("?{}delimiter=%2F&list-type=2&prefix={}",
                                           token.empty() ? "" : formatted("continuation-token={}&", escaped(token)),
                                           escaped(prefix)));
        if (s3_service::is_denial(answer)) return listing{.denial = std::move(answer)};
        if (!answer.is_success()) service_->fail_refused(place, answer);
        token = add_s3_page(found.entries, place.address, prefix, answer.body);
        if (token.empty()) return found;
        if (!tokens.insert(token).second) fail_remote("{}: the server's listing goes round in a circle", place.address);
      }
    });
  }

  /// From its folder's listing if that is at hand. A folder is not listed for one file: it may be huge, or forbidden.
  finding look_up(s3_place const& place) const {
    if (place.key.empty()) return {object_facts{.is_folder = true}};
    auto const siblings = listings_.find(question_for({{}, place.bucket, parent_of(place.key)}));
    if (!siblings || siblings->denial) return *findings_.get(question_for(place), [&] { return ask_about(place); });
    auto const entry = siblings->entries.find(file_name_of(place.key));
    return entry != siblings->entries.end() ? finding{entry->second} : finding{};
  }

  finding ask_about(s3_place const& place) const {
    reply const answer = ask_for_first_byte(
        [&](wanted_range const& range) { return service_->get(place, escaped_path(place.key), range); });
    bool const is_absent = answer.status == 404 && s3_error_code(answer.body) != "NoSuchBucket";
    if (!shows_file(answer) && !is_absent && !s3_service::is_denial(answer)) service_->fail_refused(place, answer);
    finding found{.is_absent = is_absent};
    if (shows_file(answer)) found.facts = facts_in(place.address, answer);
    if (found.facts && found.facts->size != 0) return found;
    auto const below = listing_of(place);
    if (!below->entries.empty()) return {object_facts{.is_folder = true}};
    if (s3_service::is_denial(answer)) found.denial = answer;
    if (is_absent) found.denial = below->denial;
    return found;
  }

  std::shared_ptr<range_cache> cache_;
  std::shared_ptr<s3_service> service_;
  mutable recent<listing> listings_;
  mutable recent<finding> findings_;
};

}  // namespace

std::unique_ptr<store const> s3_store(network through, s3_settings settings) {
  return std::make_unique<buckets const>(std::move(through), std::move(settings));
}

}  // namespace gpudiff::remote
