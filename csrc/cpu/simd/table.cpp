// The tile kernels of one instruction set. This file is compiled once for each.
#include "cpu/isa.hpp"
#include "cpu/simd/differences.hpp"
#include "cpu/simd/expansion.hpp"
#include "cpu/simd/gradient.hpp"
#include "cpu/simd/labels.hpp"
#include "cpu/simd/narrow.hpp"
#include "cpu/simd/pack.hpp"
#include "cpu/simd/profile.hpp"
#include "cpu/simd/pull.hpp"
#include "cpu/simd/reductions.hpp"

namespace credal_fast::detail::CF_ISA {

static_assert(kTileRows % kRowMultiple == 0 && kRowMultiple % kRegisterRows == 0 &&
              kRowMultiple % kDifferenceRows == 0);
static_assert(kTileColumns % kRegisterColumns<float> == 0 && kTileColumns <= kStride && kLongestChain <= kStride);

template <class T>
ExpansionError expansion_error(std::int64_t width, int chain) {
  return float_error(sizeof(T) == 8, width, chain);
}

template <class T>
using FloatDots = ChainDots<FloatProduct<T>>;

template <class T>
Expanded expand_floats(Sink sink, const Expansion<T>& expansion, T* tile) {
  return expansion.operands.width <= kWidestSeeded ? expand<ChainDots<FloatProduct<T>, true>>(sink, expansion, tile)
                                                   : expand<FloatDots<T>>(sink, expansion, tile);
}

template <class T>
constexpr Arithmetic<T> kArithmetic = {sizeof(T) == 4 ? "float32" : "float64",
                                       1,
                                       FloatDots<T>::bytes_of_rows,
                                       FloatDots<T>::bytes_per_column,
                                       expansion_error<T>,
                                       nullptr,
                                       pack_rows_to_expand<T>,
                                       pack_columns_to_expand<T>,
                                       expand_floats<T>};

template <class T>
constexpr TileKernels<T> kKernels = {
    kRegisterColumns<T>,  kArithmetic<T>, pack_rows<T>,        pack_columns<T>,   dots<T>,
    differences<T>,       pair<T>,        profile<T>,          row_dots<T>,       column_dots<T>,
    tile_times_matrix<T>, label_forms<T>, pull_differences<T>, sum_of_squares<T>, differentiate<T>,
    pack_features<T>,     finish_pull<T>,
};

extern const InstructionSet kTable = {CF_NAME(CF_ISA), kKernels<float>, kKernels<double>, widen_rows};

}  // namespace credal_fast::detail::CF_ISA
