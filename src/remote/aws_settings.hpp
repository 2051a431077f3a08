#pragma once

#include "remote/aws_credentials.hpp"

namespace gpudiff::remote {

enum class addressing_style { automatic, path, virtual_host };

struct s3_settings {
  /// Empty for Amazon's own.
  std::string endpoint{};
  std::string region{};
  addressing_style addressing = addressing_style::automatic;
  /// These choose among Amazon's own endpoints.
  bool uses_fips = false, uses_dual_stack = false, uses_acceleration = false;
  std::string ca_file{};
  /// Null for unsigned requests.
  aws_credential_source credentials{};
  /// The setting that asks for credentials which only AWS's own tools can get, if that is why there are none.
  std::string unfollowed_setting{};
};

/// From the variables and the two shared files, by botocore's rules. No metadata service is asked.
/// `stop` must outlive the credentials.
s3_settings read_s3_settings(std::atomic<bool> const& stop);

}  // namespace gpudiff::remote
