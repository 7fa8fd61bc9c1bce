// The one translation unit that is compiled for each instruction set.
#include "cpu/isa.hpp"
#include "cpu/simd/differences.hpp"
#include "cpu/simd/expansion.hpp"
#include "cpu/simd/gradient.hpp"
#include "cpu/simd/labels.hpp"
#include "cpu/simd/pack.hpp"
#include "cpu/simd/profile.hpp"
#include "cpu/simd/reductions.hpp"

#define CF_QUOTE(word) #word
#define CF_NAME(word) CF_QUOTE(word)

namespace credal_fast::detail::CF_ISA {

static_assert(kTileRows % kRowMultiple == 0 && kRowMultiple % kRegisterRows == 0 &&
              kRowMultiple % kDifferenceRows == 0);
static_assert(kTileColumns % kRegisterColumns<float> == 0 && kTileColumns <= kStride && kLongestChain <= kStride);

template <class T>
constexpr TileKernels<T> kKernels = {
    kRegisterColumns<T>,  pack_rows<T>,   pack_columns<T>,     expand<T>,         dots<T>,
    differences<T>,       pair<T>,        profile<T>,          row_dots<T>,       column_dots<T>,
    tile_times_matrix<T>, label_forms<T>, pull_differences<T>, sum_of_squares<T>, differentiate<T>,
};

extern const InstructionSet kTable = {CF_NAME(CF_ISA), kKernels<float>, kKernels<double>};

}  // namespace credal_fast::detail::CF_ISA
