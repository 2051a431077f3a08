#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "core/hash.hpp"
#include "engine/plan.hpp"

// Digest format g1. Users store these: docs/ops.md gives the bytes, and a change needs a new prefix.
namespace gpudiff {

class digest_measure final : public measure {
 public:
  using measure::measure;

  [[nodiscard]] tile_request request() const override { return {.host_kernel = hash_bytes}; }
  void fold(tile_result const& tile) override { stream().add(tile.of_host_kernel); }
  void finish() override;

  hash128 found{};

 private:
  hash_stream& stream();

  /// Only while the tensor is read, since it is large.
  std::optional<hash_stream> stream_;
};

struct named_digest {
  std::string name;
  hash128 digest;
};

hash128 model_digest(std::vector<named_digest> tensors);

/// Gets the digests of some tensors from a scan that may be reading most of them anyway.
class digest_collector {
 public:
  explicit digest_collector(std::vector<tensor const*> wanted);

  /// Adds a measure to the first item that reads each wanted tensor, and appends an item for each that none reads.
  void attach(std::vector<scan_item>& items);

  [[nodiscard]] hash128 const& of(tensor const* entry) const { return digests_.at(entry).found; }
  [[nodiscard]] std::string model_digest_text(std::span<tensor const* const> tensors) const;
  [[nodiscard]] std::string model_digest_text() const { return model_digest_text(wanted_); }

 private:
  std::vector<tensor const*> wanted_;
  std::unordered_map<tensor const*, digest_measure> digests_;
};

/// "g1:" and 32 hex digits.
std::string digest_text(hash128 const& digest);

}  // namespace gpudiff
