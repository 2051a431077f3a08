#include "formats/torch/coverage.hpp"

#include "formats/torch/numpy.hpp"
#include "formats/torch/rebuild.hpp"

namespace gpudiff::torch {
namespace {

using pickle::item;

std::string record_of(pickle::heap const& objects, item reference) {
  return "data/" + storage_key(objects, objects.at(reference, 0));
}

}  // namespace

coverage::coverage(container const& file, flattener const& walker)
    : file_{file}, walker_{walker}, seen_(file.objects.nodes()) {}

bool coverage::claim_storage(item reference) { return records_.insert(record_of(file_.objects, reference)).second; }

void coverage::account_for(item tensor) {
  tensor_call const call = unwrap_tensor(file_.objects, tensor);
  item const storage = file_.objects.at(call.arguments, 0);
  if (call.is_dense() && storage.type == pickle::kind::persistent) {
    claim_storage(storage);  // A tensor that was set as an attribute of this one is another matter.
  } else {
    claim_rest(tensor);
  }
}

std::vector<unread_part> coverage::claim_rest(item start) {
  pickle::heap const& objects = file_.objects;
  std::vector<unread_part> rest;
  for (std::vector<item> pending{start}; !pending.empty();) {
    item const found = pending.back();
    pending.pop_back();
    if (!found.is_container() || seen_[static_cast<std::size_t>(found.bits)]) continue;
    seen_[static_cast<std::size_t>(found.bits)] = true;
    if (found.type == pickle::kind::persistent) {
      bool const is_empty = objects.at(objects.at(found, 0), 4).bits == 0;
      if (claim_storage(found) && !is_empty) rest.push_back({"storage " + record_of(objects, found), true});
    } else if (is_numpy_array(objects, found)) {
      rest.push_back({formatted("NumPy array {}", ++arrays_), true});
    } else {
      for (named_item const& buffer : walker_.transient_buffers(found)) {
        item const storage = objects.at(unwrap_tensor(objects, buffer.content).arguments, 0);
        if (storage.type == pickle::kind::persistent && claim_storage(storage))
          rest.push_back({"non-persistent buffer " + buffer.name, false});
      }
      std::span<item const> const inner = objects.items(found);
      pending.insert(pending.end(), inner.rbegin(), inner.rend());
    }
  }
  return rest;
}

std::vector<unread_part> coverage::orphans() const {
  std::vector<unread_part> found;
  for (std::string const& record : file_.storage_records) {
    if (!records_.contains(record)) found.push_back({"storage " + record, true});
  }
  return found;
}

}  // namespace gpudiff::torch
