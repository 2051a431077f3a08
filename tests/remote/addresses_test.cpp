#include <gmock/gmock.h>

#include "io/paths.hpp"
#include "remote/address_book.hpp"
#include "remote/client.hpp"
#include "remote/hub_address.hpp"
#include "remote/s3_protocol.hpp"

namespace gpudiff::remote {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Key;
using testing::Not;
using testing::ThrowsMessage;

TEST(remote_paths, never_leave_their_host) {
  EXPECT_EQ(canonical_path(join_path("s3://b/run", "/etc/passwd")), "s3://b/run//etc/passwd");
  EXPECT_EQ(canonical_path(join_path("https://h/a", "../../../etc/passwd")), "https://h/etc/passwd");
  EXPECT_EQ(parent_of("s3://b/run/"), "s3://b");
  EXPECT_FALSE(has_scheme("runs/s3://b"));
}

TEST(remote_paths, lose_their_password_and_query_but_not_an_at_sign_of_the_path) {
  EXPECT_EQ(without_secrets("https://me:p@ss@h/a@b.pt?sig=1"), "https://h/a@b.pt");
  EXPECT_EQ(without_secrets("what?.pt"), "what?.pt");
}

TEST(address_book, asks_for_a_shard_as_for_its_index_and_for_no_other_host_so) {
  address_book book;
  EXPECT_EQ(book.add("https://me:pw@h/m/index.json?sig=1&se=2"), "https://h/m/index.json");
  EXPECT_EQ(book.url_of("https://h/m/part 1.bin"), "https://me:pw@h/m/part%201.bin?sig=1&se=2");
  EXPECT_EQ(book.url_of("https://h.other/m/part.bin"), "https://h.other/m/part.bin");
}

TEST(address_book, tells_files_apart_by_a_query_that_it_does_not_show) {
  address_book book;
  std::string const first = book.add("https://h/get?id=first"), second = book.add("https://h/get?id=second");
  EXPECT_THAT(first, Not(HasSubstr("first")));
  EXPECT_EQ(book.url_of(first), "https://h/get?id=first");
  EXPECT_EQ(book.url_of(second), "https://h/get?id=second");
  EXPECT_EQ(book.add("https://h/get?id=first&X-Amz-Signature=new"), first);
}

TEST(redirects, keep_what_is_private_only_for_the_same_scheme_host_and_port) {
  http_request const first{.name = "m", .url = "https://hub/m", .private_headers = {"token"}};
  EXPECT_THAT(redirected(first, "https://HUB/other").private_headers, ElementsAre("token"));
  for (char const* url : {"https://hub.cdn/m", "https://hub:8443/m", "http://hub/m", "https://hub@cdn/m"}) {
    http_request const next = redirected(first, url);
    EXPECT_TRUE(next.private_headers.empty()) << url;
  }
}

TEST(hub_addresses, have_a_kind_a_repository_a_revision_and_a_path) {
  auto const parts = [](std::string const& text) {
    hub_address const found = parse_hub_address(text);
    return std::vector{found.kind, found.repository, found.revision, found.path};
  };
  EXPECT_THAT(parts("hf://a/b"), ElementsAre("models", "a/b", "main", ""));
  EXPECT_THAT(parts("hf://datasets/a/b@x%2Fy/c/d@e"), ElementsAre("datasets", "a/b", "x/y", "c/d@e"));
  EXPECT_THAT(parts("hf://a/b@refs/pr/7/unet/"), ElementsAre("models", "a/b", "refs/pr/7", "unet"));
  for (char const* text : {"hf://", "hf://a", "hf://a/b@", "hf://a/b@..%2F..%2Fx"})
    EXPECT_THROW(parse_hub_address(text), remote_error) << text;
}

TEST(s3_listings, hold_files_and_folders_but_no_markers) {
  folder_listing found;
  EXPECT_EQ(add_s3_page(found, "s3://b/r", "r/", R"(<ListBucketResult>
      <Contents><Key>r/</Key></Contents><Contents><Key>r/..</Key></Contents>
      <Contents><Key>r/a&amp;b</Key><Size>5000000000</Size><ETag>&quot;e-2&quot;</ETag>
        <LastModified>1970-01-02T00:00:00.000Z</LastModified></Contents>
      <Contents><Key>r/sub</Key><Size>0</Size></Contents><CommonPrefixes><Prefix>r/sub/</Prefix></CommonPrefixes>
      <IsTruncated>true</IsTruncated><NextContinuationToken>1/x=</NextContinuationToken></ListBucketResult>)"),
            "1/x=");
  ASSERT_THAT(found, ElementsAre(Key("a&b"), Key("sub")));
  EXPECT_EQ(found["a&b"].size, 5'000'000'000);
  EXPECT_EQ(found["a&b"].version, "e-2");
  EXPECT_EQ(found["a&b"].modified_ns, 86'400'000'000'000);
  EXPECT_TRUE(found["sub"].is_folder);
}

TEST(s3_listings, that_are_not_whole_are_refused) {
  folder_listing found;
  for (auto const& [xml, message] :
       {std::pair{"<html/>", "not an S3 listing"},
        {"<ListBucketResult><Contents>", "not an S3 listing"},
        {"<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>", "cut short"}}) {
    std::string const page = xml;
    EXPECT_THAT([&] { add_s3_page(found, "s3://b", "", page); }, ThrowsMessage<remote_error>(HasSubstr(message)));
  }
}

}  // namespace
}  // namespace gpudiff::remote
