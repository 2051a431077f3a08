#include "remote/s3_protocol.hpp"

#include <gmock/gmock.h>

namespace gpudiff::remote {
namespace {

/// With the key, bucket and day of the examples in Amazon's "Signature Calculations for the Authorization Header".
std::string example_authorization(std::string const& target, std::map<std::string, std::string> const& headers = {}) {
  aws_credentials const keys{"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"};
  constexpr std::time_t may_24_2013 = 1'369'353'600;
  return signed_headers("https://examplebucket.s3.amazonaws.com" + target, keys, "us-east-1", may_24_2013, headers)
      .back();
}

TEST(s3_signature, is_that_of_amazons_published_examples) {
  EXPECT_EQ(example_authorization("/test.txt", {{"range", "bytes=0-9"}}),
            "Authorization: AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request, "
            "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date, "
            "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
  EXPECT_THAT(example_authorization("/?lifecycle"),
              testing::EndsWith("fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543"));
  for (char const* listing : {"/?max-keys=2&prefix=J", ":443?prefix=J&max-keys=2"})
    EXPECT_THAT(example_authorization(listing),
                testing::EndsWith("34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7"));
}

}  // namespace
}  // namespace gpudiff::remote
