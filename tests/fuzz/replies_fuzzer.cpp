#include <array>

#include "tests/fuzz/fuzzer.hpp"
#include "tests/support/scripted_transport.hpp"

// Each input is a server's replies in turn, with a zero byte between them.
namespace gpudiff::fuzz {
namespace {

remote::network replying(std::string const& bytes) {
  return scripted_network([replies = split(bytes, '\0'), next = std::size_t{0}](remote::http_request const&) mutable {
    return next < replies.size() ? replies[next++] : "HTTP/1.1 404 Not Found";
  });
}

void read_start(store const& files, std::string const& path) {
  if (files.is_folder(path)) return;
  auto const file = files.open(path);
  std::array<std::byte, 4> start{};
  file->read(0, std::span{start}.first(std::min<std::uint64_t>(start.size(), file->size())));
}

void read_folder(store const& files, std::string const& folder) {
  for (std::string const& name : files.list(folder)) read_start(files, join_path(folder, name));
}

void parse_hub_replies(std::string const& bytes) {
  read_folder(*remote::hub_store(replying(bytes), {.endpoint = "https://hub.invalid", .cache = "/nonexistent"}),
              "hf://a/b");
}

void parse_s3_replies(std::string const& bytes) {
  read_folder(*remote::s3_store(replying(bytes), {.region = "eu-west-1"}), "s3://bucket/run");
}

void parse_web_replies(std::string const& bytes) {
  read_start(*remote::web_store(replying(bytes), [](std::string const& address) { return address; }),
             "https://site.invalid/model");
}

std::string in_turn(std::vector<std::string> const& replies) { return join(replies, std::string_view{"\0", 1}); }

constexpr char const* four_bytes = "HTTP/1.1 206 Partial\nETag: \"e\"\nContent-Range: bytes 0-3/4\n\ndata";

}  // namespace

target hub_replies_target() {
  constexpr char const* about = R"({"sha": "0123456789abcdef0123456789abcdef01234567", "lastModified": "2026-01-31"})";
  constexpr char const* first = R"([{"type": "file", "path": "unet/config.json", "size": 2, "oid": "1f"}])";
  constexpr char const* last = R"([{"type": "file", "path": "model", "size": 4, "lfs": {"oid": "2e"}}])";
  return {parse_hub_replies,
          {in_turn({formatted("HTTP/2 200\n\n{}", about),
                    formatted("HTTP/2 200\nLink: <https://hub.invalid/tree?cursor=1>; rel=\"next\"\n\n{}", first),
                    formatted("HTTP/2 200\n\n{}", last), "HTTP/2 302\nLocation: https://cdn.invalid/2e", four_bytes}),
           "HTTP/2 401\nX-Error-Code: GatedRepo", "HTTP/2 429\nRateLimit: \"api\";r=0;t=9"}};
}

target s3_replies_target() {
  return {parse_s3_replies,
          {in_turn({"HTTP/1.1 301 Moved\nx-amz-bucket-region: us-east-2",
                    "HTTP/1.1 200 OK\n\n<ListBucketResult><IsTruncated>true</IsTruncated><NextContinuationToken>t"
                    "</NextContinuationToken><CommonPrefixes><Prefix>run/logs/</Prefix></CommonPrefixes>"
                    "</ListBucketResult>",
                    "HTTP/1.1 200 OK\n\n<ListBucketResult><Contents><Key>run/model</Key><Size>4</Size><ETag>\"e\""
                    "</ETag><LastModified>2026-01-31T12:00:00.000Z</LastModified></Contents></ListBucketResult>",
                    four_bytes}),
           "HTTP/1.1 403 Forbidden\n\n<Error><Code>AccessDenied</Code></Error>",
           "HTTP/1.1 503 Slow Down\nRetry-After: Sat, 31 Jan 2026 12:00:00 GMT"}};
}

target web_replies_target() {
  return {parse_web_replies,
          {in_turn({"HTTP/1.1 302 Found\nLocation: https://mirror.invalid/model",
                    "HTTP/1.1 206 Partial\nLast-Modified: Sat, 31 Jan 2026 12:00:00 GMT\nContent-Encoding: identity\n"
                    "Content-Range: bytes 0-0/4\n\nd",
                    four_bytes}),
           "HTTP/1.1 200 OK\nContent-Type: text/html\n\n<html>", "HTTP/1.1 416 Unsatisfiable"}};
}

}  // namespace gpudiff::fuzz
