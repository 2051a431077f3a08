#pragma once

#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "core/hash.hpp"
#include "engine/plan.hpp"

// Digest format g1. Users store these: docs/ops.md gives the bytes, and a change needs a new prefix.
namespace gpudiff {

/// A stream that has taken a tensor's dtype and shape, and takes its leaves next.
hash_stream start_tensor_digest(dtype type, shape const& dims);

struct named_digest {
  std::string name;
  hash128 digest;
};

hash128 model_digest(std::vector<named_digest> tensors);

/// Gets the digests of some tensors from a scan that may be reading most of them anyway.
class digest_collector {
 public:
  explicit digest_collector(std::vector<tensor const*> wanted);

  /// Asks the items that read a wanted tensor for digests, and appends an item for each that none reads.
  void attach(std::vector<scan_item>& items);
  /// For each delivered item. Thread-safe.
  void take(scan_item const& item, scan_result const& found);

  [[nodiscard]] hash128 const& of(tensor const* entry) const { return slots_.at(entry).digest; }
  [[nodiscard]] std::string model_digest_text(std::span<tensor const* const> tensors) const;
  [[nodiscard]] std::string model_digest_text() const { return model_digest_text(wanted_); }

 private:
  struct slot {
    hash128 digest{};
    bool is_read = false;
  };
  std::vector<tensor const*> wanted_;
  std::unordered_map<tensor const*, slot> slots_;
  std::mutex mutex_;
};

/// "g1:" and 32 hex digits.
std::string digest_text(hash128 const& digest);

}  // namespace gpudiff
