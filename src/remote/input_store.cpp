#include "remote/input_store.hpp"

#include "io/local_store.hpp"
#include "io/paths.hpp"
#include "remote/address_book.hpp"
#include "remote/stores.hpp"
#include "remote/transport.hpp"

namespace gpudiff {
namespace {

class store_by_scheme final : public store {
 public:
  explicit store_by_scheme(std::atomic<bool> const& stop) : stop_{stop} {}
  store_by_scheme(store_by_scheme const&) = delete;
  store_by_scheme& operator=(store_by_scheme const&) = delete;
  ~store_by_scheme() override {
    if (network_.requests) network_.requests->wire().close();
  }

  [[nodiscard]] std::optional<file_status> status(std::string const& path) const override {
    return store_of(path).status(path);
  }
  [[nodiscard]] std::vector<std::string> list(std::string const& folder) const override {
    return store_of(folder).list(folder);
  }
  [[nodiscard]] std::shared_ptr<input_file const> open(std::string const& path) const override {
    return store_of(path).open(path);
  }

  [[nodiscard]] std::optional<std::string> obstacle(std::string const& path) const override {
    return store_of(path).obstacle(path);
  }
  [[nodiscard]] std::string proof(std::string const& path, file_status const& status, bool may_read) const override {
    return store_of(path).proof(path, status, may_read);
  }

  [[nodiscard]] pinned_revisions revisions() const override {
    std::lock_guard const lock{mutex_};
    return hub_ ? hub_->revisions() : pinned_revisions{};
  }
  void pin(pinned_revisions const& commits) const override {
    std::lock_guard const lock{mutex_};
    pinned_ = commits;
    if (hub_) hub_->pin(commits);
  }

  [[nodiscard]] std::string admit(std::string const& given) const override {
    if (is_web_address(given)) return addresses_.add(given);
    if (!is_remote(given) && has_scheme(given)) {
      fail(errc::usage, "{}: gpudiff reads local paths, hf://, s3://, https:// and http://; mount or download this",
           without_secrets(given));
    }
    return given;
  }

  [[nodiscard]] std::uint64_t bytes_fetched() const override {
    std::lock_guard const lock{mutex_};
    return network_.requests ? network_.requests->wire().bytes_fetched() : 0;
  }

 private:
  store const& store_of(std::string const& path) const {
    using namespace remote;
    if (!is_remote(path)) return *disk_;
    std::lock_guard const lock{mutex_};
    if (!network_.requests) {
      network_ = {std::make_shared<client>(curl_transport(read_network_settings(), stop_)),
                  std::make_shared<range_cache>()};
    }
    std::unique_ptr<store const>& chosen = path.starts_with("s3://") ? s3_ : path.starts_with("hf://") ? hub_ : web_;
    if (chosen) return *chosen;
    chosen = &chosen == &s3_ ? s3_store(network_, read_s3_settings(stop_))
             : &chosen == &hub_
                 ? hub_store(network_, read_hub_settings())
                 : web_store(network_, [this](std::string const& one) { return addresses_.url_of(one); });
    chosen->pin(pinned_);
    return *chosen;
  }

  std::atomic<bool> const& stop_;
  std::shared_ptr<store const> disk_ = local_store(&stop_);
  mutable remote::address_book addresses_;
  mutable std::mutex mutex_;
  mutable remote::network network_;
  mutable pinned_revisions pinned_;
  mutable std::unique_ptr<store const> s3_, hub_, web_;
};

}  // namespace

std::shared_ptr<store const> input_store(std::atomic<bool> const& stop) {
  return std::make_shared<store_by_scheme const>(stop);
}

}  // namespace gpudiff
