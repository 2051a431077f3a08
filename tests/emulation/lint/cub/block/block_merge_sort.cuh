// For clang-tidy alone, like block_reduce.cuh.
#pragma once

namespace cub {

template <typename Key, int Threads, int Items>
struct BlockMergeSort {
  struct TempStorage {};
  explicit BlockMergeSort(TempStorage& scratch);

  template <typename Less>
  void Sort(Key (&keys)[Items], Less less) {
    less(keys[0], keys[1]);
  }
};

}  // namespace cub
