#include "core/ranges.hpp"
#include "core/text.hpp"
#include "io/local_store.hpp"
#include "io/paths.hpp"
#include "remote/hub_revision.hpp"
#include "remote/stores.hpp"

namespace gpudiff::remote {
namespace {

/// A file of the local hub cache, under its address on the hub.
class downloaded_file final : public input_file {
 public:
  downloaded_file(std::string address, std::string version, std::shared_ptr<input_file const> copy)
      : address_{std::move(address)}, copy_{std::move(copy)}, status_{copy_->status()} {
    status_.version = std::move(version);
  }

  [[nodiscard]] std::string const& path() const override { return address_; }
  [[nodiscard]] file_status const& status() const override { return status_; }
  void read_parts(std::uint64_t offset, std::span<iovec> parts) const override { copy_->read_parts(offset, parts); }
  void require_unchanged() const override { copy_->require_unchanged(); }
  [[nodiscard]] bool is_cached(std::uint64_t offset) const override { return copy_->is_cached(offset); }
  void fetch(std::uint64_t offset, std::uint64_t bytes) const override { copy_->fetch(offset, bytes); }

 private:
  std::string address_;
  std::shared_ptr<input_file const> copy_;
  file_status status_;
};

class hub final : public store {
 public:
  hub(network through, hub_settings settings) : network_{std::move(through)}, settings_{std::move(settings)} {}

  [[nodiscard]] std::optional<file_status> status(std::string const& path) const override {
    hub_address const address = parse_hub_address(path);
    auto const& entries = pinned(address).entries;
    auto const found = entries.find(address.path);
    return found != entries.end() ? std::optional{found->second.status_at(path)} : std::nullopt;
  }

  [[nodiscard]] std::vector<std::string> list(std::string const& folder) const override {
    hub_address const address = parse_hub_address(folder);
    auto const& entries = pinned(address).entries;
    std::string const prefix = join_path(address.path, "");
    std::vector<std::string> names;
    for (auto next = entries.upper_bound(prefix); next != entries.end() && next->first.starts_with(prefix); ++next) {
      if (std::string name = next->first.substr(prefix.size()); !contains(name, '/')) names.push_back(std::move(name));
    }
    sort_naturally(names);
    return names;
  }

  [[nodiscard]] std::shared_ptr<input_file const> open(std::string const& path) const override {
    hub_address const address = parse_hub_address(path);
    hub_revision const& revision = pinned(address);
    auto const found = revision.entries.find(address.path);
    if (found == revision.entries.end() || found->second.is_folder)
      fail(errc::io, "cannot open: {}",
           settings_.is_offline ? "it is not in the cache" : "the repository has no such file");
    object_facts const& facts = found->second;
    std::string const copy = formatted("{}/{}", revision.snapshot, address.path);
    if (auto const status = status_of(copy); status && status->is_regular && status->size == facts.size)
      return std::make_shared<downloaded_file const>(path, facts.version, disk_->open(copy));
    if (settings_.is_offline) fail(errc::io, "it has gone from the cache");

    std::string const target = formatted("/{}{}/resolve/{}/{}", address.kind == "models" ? "" : address.kind + "/",
                                         escaped_path(address.repository), revision.commit, escaped_path(address.path));
    auto const file = std::make_shared<redirected_file>(network_.requests, hub_request(settings_, path, target));
    return cached_file(network_.cache, {path, facts, [file, path, settings = settings_](wanted_range const& range) {
                                          reply answer = file->get(range);
                                          if (answer.status == 401 || answer.status == 403)
                                            fail_hub_refusal(settings, path, answer);
                                          return answer;
                                        }});
  }

  [[nodiscard]] pinned_revisions revisions() const override {
    std::lock_guard const lock{mutex_};
    return commits_;
  }

  void pin(pinned_revisions const& commits) const override {
    std::lock_guard const lock{mutex_};
    for (auto const& [root, commit] : commits) commits_[root] = commit;
  }

 private:
  hub_revision const& pinned(hub_address address) const {
    std::string const root = address.root();
    std::lock_guard const lock{mutex_};
    if (auto const commit = commits_.find(root); commit != commits_.end()) {
      address.revision = commit->second;
      if (auto const known = revisions_.find(address.root()); known != revisions_.end()) return known->second;
    }
    hub_revision found = pin_revision(*network_.requests, settings_, address);
    address.revision = commits_[root] = found.commit;
    return revisions_.try_emplace(address.root(), std::move(found)).first->second;
  }

  network network_;
  hub_settings settings_;
  std::shared_ptr<store const> disk_ = local_store();
  mutable std::mutex mutex_;
  mutable pinned_revisions commits_;
  /// By the address that names the commit.
  mutable std::map<std::string, hub_revision> revisions_;
};

}  // namespace

std::unique_ptr<store const> hub_store(network through, hub_settings settings) {
  return std::make_unique<hub const>(std::move(through), std::move(settings));
}

}  // namespace gpudiff::remote
