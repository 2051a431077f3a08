#include "remote/s3_protocol.hpp"

#include <algorithm>

#include "core/error.hpp"
#include "core/text.hpp"
#include "remote/libcurl.hpp"

namespace gpudiff::remote {
namespace {

bool is_ip_address(std::string_view host) {
  return host.starts_with('[') || host.substr(0, host.find(':')).find_first_not_of("0123456789.") == std::string::npos;
}

/// A certificate for *.HOST does not cover a bucket with a dot in its name.
bool can_lead_host(std::string const& bucket, bool is_secure) {
  std::vector<std::string> const labels = split(bucket, '.');
  return bucket.size() >= 3 && bucket.size() <= 63 && !is_ip_address(bucket) && (labels.size() == 1 || !is_secure) &&
         std::ranges::all_of(labels, is_host_label);
}

char const* domain_of(std::string const& region) {
  for (auto const& [start, domain] : {std::pair{"cn-", "amazonaws.com.cn"},
                                      {"eusc-", "amazonaws.eu"},
                                      {"us-iso-", "c2s.ic.gov"},
                                      {"us-isob-", "sc2s.sgov.gov"},
                                      {"eu-isoe-", "cloud.adc-e.uk"},
                                      {"us-isof-", "csp.hci.ic.gov"}}) {
    if (region.starts_with(start)) return domain;
  }
  return "amazonaws.com";
}

std::string amazon_host(s3_settings const& settings, std::string const& region) {
  if (!is_host_label(region)) fail_remote("'{}' is no AWS region; check AWS_REGION", region);
  char const* const stack = settings.uses_dual_stack ? ".dualstack" : "";
  if (settings.uses_acceleration) return formatted("s3-accelerate{}.{}", stack, domain_of(region));
  return formatted("s3{}{}.{}.{}", settings.uses_fips ? "-fips" : "", stack, region, domain_of(region));
}

}  // namespace

bool is_host_label(std::string const& word) {
  return !word.empty() && !word.starts_with('-') && !word.ends_with('-') &&
         word.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
}

std::string url_of_bucket(s3_settings const& settings, std::string const& region, std::string const& bucket) {
  if (any_glob_matches({"arn:*", "*--x-s3", "*--xa-s3", "*--op-s3"}, bucket))
    fail_remote(
        "s3://{}: ARNs, directory buckets and Outposts are not read; name an ordinary bucket, or an access point's "
        "alias",
        bucket);
  bool const is_amazons = settings.endpoint.empty();
  if (settings.uses_acceleration && (!is_amazons || settings.uses_fips || !can_lead_host(bucket, true)))
    fail_remote(
        "s3://{}: use_accelerate_endpoint does not go with another endpoint, with FIPS, or with this bucket's name",
        bucket);
  std::string url = is_amazons ? "https://" + amazon_host(settings, region) : settings.endpoint;
  std::size_t const host = url.find("://") + 3;
  bool const wants_host = settings.uses_acceleration || settings.addressing == addressing_style::virtual_host ||
                          (is_amazons && settings.addressing == addressing_style::automatic);
  if (wants_host && can_lead_host(bucket, url.starts_with("https://")) &&
      !is_ip_address(url.substr(host, url.find('/', host) - host)))
    return url.insert(host, bucket + ".");
  return url + "/" + escaped(bucket);
}

}  // namespace gpudiff::remote
