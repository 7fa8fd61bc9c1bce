// Label vectors as bits: row i of vector b is bit i % 32 of the word [i / 32 * count + b].
#pragma once

#include <cstdint>
#include <vector>

#include "common/philox.hpp"
#include "credal_fast/views.hpp"

namespace credal_fast::detail {

CF_INLINE Index label_words(Index rows) { return (rows + 31) / 32; }

// Floyd's uniform sample of `ones` rows, into the zeroed, consecutive words of one vector.
CF_INLINE void draw_label_vector(Index rows, Index ones, std::uint64_t seed, Index vector, std::uint32_t* words) {
  Philox random(seed, kFirstLabelStream + vector);
  for (auto i = static_cast<std::uint64_t>(rows - ones); i < static_cast<std::uint64_t>(rows); ++i) {
    const std::uint64_t j = random.below(i + 1);
    const std::uint64_t taken = words[j / 32] >> (j % 32) & 1;
    const std::uint64_t row = j + taken * (i - j);  // no branch: it would be mispredicted
    words[row / 32] |= std::uint32_t{1} << (row % 32);
  }
}

// `count` such vectors, laid out as above, on the calling thread.
std::vector<std::uint32_t> draw_labels(Index rows, Index ones, Index count, std::uint64_t seed);

// Sums over the ordered pairs i != j. The first two are [kernel][vector] and the others [kernel].
struct LabelSums {
  std::vector<double> within;    // of a_i a_j k_ij
  std::vector<double> marginal;  // of a_i k_ij
  std::vector<double> total;     // of k_ij
  std::vector<double> squares;   // of k_ij²
};

// The number of vectors. Throws unless the words fit the rows.
Index label_count(Span<std::uint32_t> labels, Index rows);

// Appends one kernel's marginal sums and its total, from the row sums of its Gram matrix without the diagonal.
void add_marginals(const std::vector<double>& row_sums, Span<std::uint32_t> labels, LabelSums& sums);

}  // namespace credal_fast::detail
