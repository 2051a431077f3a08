#pragma once

#include <array>
#include <map>
#include <mutex>

#include "core/enum_names.hpp"
#include "io/store.hpp"

namespace gpudiff {

enum class question { presence, obstacle, names, start, content };

constexpr std::array<std::string_view, 5> names_of_enum(question /*tag*/) {
  return {"presence", "obstacle", "names", "start", "content"};
}

/// Something that a reader asked of a store, and what it was told.
struct observation {
  question asked;
  std::string path;
  /// Of `names`, those of a folder with `/` between them. Of `content`, the file's stamp.
  std::string answer{};
  /// Of `content` only; see `store::proof`.
  std::string proof{};

  bool operator==(observation const&) const = default;
};

/// Passes every question on, and notes the first answer to each. Whatever was made from a store stays true for as long
/// as those answers do, and that covers the files that were looked for and not found.
class observed_store final : public store {
 public:
  /// `may_read` is for the proofs of the files that are opened.
  observed_store(std::shared_ptr<store const> inner, bool may_read) : inner_{std::move(inner)}, may_read_{may_read} {}

  [[nodiscard]] std::optional<file_status> status(std::string const& path) const override;
  [[nodiscard]] std::vector<std::string> list(std::string const& folder) const override;
  [[nodiscard]] std::shared_ptr<input_file const> open(std::string const& path) const override;
  [[nodiscard]] std::optional<std::string> obstacle(std::string const& path) const override;
  [[nodiscard]] std::string start_of(std::string const& path) const override;
  [[nodiscard]] std::string proof(std::string const& path, file_status const& status, bool may_read) const override;
  [[nodiscard]] std::uint64_t bytes_fetched() const override { return inner_->bytes_fetched(); }

  [[nodiscard]] std::vector<observation> observations() const;

 private:
  template <typename Ask>
  auto noting_failure(question asked, std::string const& path, Ask const& ask) const;
  void note(observation const& seen) const;

  std::shared_ptr<store const> inner_;
  bool may_read_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<question, std::string>, observation> seen_;
};

/// The answer that the question of `earlier` gets now.
observation observe_again(std::shared_ptr<store const> files, observation const& earlier, bool may_read);

}  // namespace gpudiff
