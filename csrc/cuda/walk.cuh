// The tile engine: each block walks a strip of tiles, and hands every tile to a reduction while it is in registers.
//
// A reduction is a class template over the Shape, with:
//
//   struct Arguments                    what the host passes; trivially copyable
//   kTakesMetric                        false: tiles hold kernel values. true: they hold each group's s in turn, for a
//                                       reduction that applies stages itself (add_stage) or needs none
//   kSharedBytes                        shared memory of its own, at reduction_memory<S>()
//   Reduction(arguments, strip)
//   add(arguments, strip, tile, values) entries beyond the samples' edges are 0
//   finish(arguments, strip)            also called for a strip with no tiles
//
// All threads of a block make each call together, so a reduction may use barriers and shuffles. It writes its partial
// result to a place that `strip.slot` owns, and `fold` adds those in a fixed order: there are no floating-point
// atomics.
#pragma once

#include "cuda/expansion.cuh"
#include "cuda/schedule.hpp"

namespace credal_fast::cuda {

struct Strip {
  Index slot;       // (line - the launch's first line) * strips per line + position in the line
  Index first_row;  // within the batch
  int rows;         // up to the edge of the sample
};

struct Tile {
  Index first_column;
  int columns;
  int group;      // for a reduction that takes the metric
  bool diagonal;  // row i and column i are the same row, and both (i, j) and (j, i) are in the tile
  bool mirrored;  // it stands for its transpose too
};

template <class S, class T>
CF_DEVICE T* reduction_memory() {
  return reinterpret_cast<T*>(ptx::shared_memory<char>() + S::kStagingBytes);
}

template <class Reduction>
struct Walk {
  DevicePlan plan;
  Operands operands;
  Schedule schedule;
  int first_line, lines;
  typename Reduction::Arguments arguments;
};

// Computes the tiles of one line.
template <class S>
class Line {
  using T = typename S::T;

 public:
  CF_DEVICE Line(const DevicePlan& plan, const Operands& operands, int x_panel)
      : plan_(plan), operands_(operands), x_panel_(x_panel) {}

  CF_DEVICE DeviceGroup group(int index) const {
    if (S::kWide || index == 0) return plan_.first_group;
    return plan_.groups[index];
  }

  // `more`: the next panel of y follows.
  CF_DEVICE void metric(Index y_panel, int index, bool diagonal, bool more, typename S::Values& s) {
    x_panel_ = ptx::afresh(x_panel_);
    const bool last_group = S::kWide || index + 1 == plan_.group_count;
    PanelPair<T> next = raw(y_panel + last_group, group(last_group ? 0 : index + 1));
    if constexpr (S::kWide) {
      if (operands_.centred_width > 0) next = centred(y_panel + 1);
    }
    if (last_group && !more) next.width = 0;
    if constexpr (S::kWide) {
      if (operands_.centred_width > 0) {
        const TileNorms norms{operands_.x.norms + Index{x_panel_} * S::kTile, operands_.y.norms + y_panel * S::kTile,
                              operands_.x.least_safe + Index{x_panel_} * S::kTile};
        if (expansion_tile(stager_, centred(y_panel), next, norms, diagonal, s)) return;
      }
    }
    const DeviceGroup own = group(index);
    difference_tile(stager_, plan_, own, raw(y_panel, own), next, s);
  }

  CF_DEVICE void kernel_values(Index y_panel, bool diagonal, bool more, typename S::Values& values) {
    typename S::Values s;
    if constexpr (S::kWide) {
      metric(y_panel, 0, diagonal, more, s);
      if (plan_.is_plain_gaussian) {
        CF_UNROLL
        for (int i = 0; i < S::R * S::R; ++i) values[i] = DeviceMath::exp2(-s[i]);
      } else {
        apply_stages(plan_, plan_.first_group, s, values);
      }
    } else {
      clear(values);
      for (int index = 0; index < plan_.group_count; ++index) {
        metric(y_panel, index, diagonal, more, s);
        add_stages(plan_, group(index), s, values);
      }
    }
  }

 private:
  CF_DEVICE PanelPair<T> raw(Index y_panel, const DeviceGroup& own) const {
    return {static_cast<const T*>(operands_.x.raw) + (Index{x_panel_} * plan_.width + own.first_feature) * S::kTile,
            static_cast<const T*>(operands_.y.raw) + (y_panel * plan_.width + own.first_feature) * S::kTile, own.width};
  }
  CF_DEVICE PanelPair<float> centred(Index y_panel) const {
    const Index size = Index{operands_.centred_width} * S::kTile;
    return {operands_.x.centred + x_panel_ * size, operands_.y.centred + y_panel * size, operands_.centred_width};
  }

  const DevicePlan& plan_;
  const Operands& operands_;
  int x_panel_;
  Stager<S> stager_;
};

template <class S>
CF_DEVICE void clear_beyond_edges(const Strip& strip, const Tile& tile, typename S::Values& values) {
  if (strip.rows == S::kTile && tile.columns == S::kTile) return;
  CF_UNROLL
  for (int i = 0; i < S::R * S::R; ++i) {
    if (S::row(i / S::R) >= strip.rows || S::column(i % S::R) >= tile.columns) values[i] = 0;
  }
}

template <class S>
CF_DEVICE int rows_in(const Panels& panels, int panel) {
  return static_cast<int>(smaller(Index{S::kTile}, panels.rows - Index{panel} * S::kTile));
}

template <class S, class Reduction>
__global__ void __launch_bounds__(kThreads, 1) walk_tiles(const Walk<Reduction> walk) {
  const Operands& operands = walk.operands;
  // Panels are counted in 32 bits, which saves registers and divisions; offsets in memory take 64.
  const int strips = static_cast<int>(walk.schedule.strips_per_line),
            length = static_cast<int>(walk.schedule.tiles_per_strip);
  const int x_count = static_cast<int>(operands.x.count), y_count = static_cast<int>(operands.y.count);
  const int band = blockIdx.x / (kLinesTogether * strips), in_band = blockIdx.x % (kLinesTogether * strips);
  const int height = smaller(int{kLinesTogether}, walk.lines - band * kLinesTogether);
  const int in_launch = band * kLinesTogether + in_band % height, position = in_band / height;
  const int x_panel = walk.first_line + in_launch, down = x_panel % x_count;
  const int first_y_panel = x_panel / x_count * y_count, end = smaller((position + 1) * length, y_count);
  const Strip strip{in_launch * strips + position, Index{down} * S::kTile, rows_in<S>(operands.x, down)};

  Line<S> line(walk.plan, operands, x_panel);
  Reduction reduction(walk.arguments, strip);
  for (int across = operands.symmetric && down > position * length ? down : position * length; across < end; ++across) {
    Tile tile{Index{across} * S::kTile, rows_in<S>(operands.y, across), 0, operands.symmetric && across == down,
              operands.symmetric && across != down};
    for (; tile.group < (Reduction::kTakesMetric ? walk.plan.group_count : 1); ++tile.group) {
      typename S::Values values;
      if constexpr (Reduction::kTakesMetric) {
        line.metric(first_y_panel + across, tile.group, tile.diagonal, across + 1 < end, values);
      } else {
        line.kernel_values(first_y_panel + across, tile.diagonal, across + 1 < end, values);
      }
      clear_beyond_edges<S>(strip, tile, values);
      reduction.add(walk.arguments, strip, tile, values);
    }
  }
  reduction.finish(walk.arguments, strip);
}

// Launches every strip, and calls launched(first line, lines) after each launch.
template <class S, class Reduction, class Launched>
void walk(Run& run, const Prepared& plan, const Operands& operands, const Schedule& schedule,
          const typename Reduction::Arguments& arguments, Launched&& launched) {
  constexpr std::size_t kSharedBytes = S::kStagingBytes + Reduction::kSharedBytes;
  static_assert(kSharedBytes <= 48 * 1024, "more needs an opt-in, and sm_75 has little more to give");
  require(operands.batches * std::max(operands.x.count, operands.y.count) < (Index{1} << 30),
          "the samples have too many rows");
  for (Index first = 0; first < schedule.lines; first += schedule.lines_per_launch) {
    if (first > 0) run.report(static_cast<double>(first) / static_cast<double>(schedule.lines));
    const Index lines = std::min(schedule.lines_per_launch, schedule.lines - first);
    run.launch(
        walk_tiles<S, Reduction>, lines * schedule.strips_per_line,
        Walk<Reduction>{plan.device, operands, schedule, static_cast<int>(first), static_cast<int>(lines), arguments},
        kSharedBytes);
    launched(first, lines);
  }
}

// Calls visit(shape, operands) with the shape that suits the plan. A null y stands for x, with symmetry.
template <class Visit>
void with_panels(Run& run, const Prepared& plan, const Sample& x, const Sample* y, Visit&& visit) {
  const Run::Scope scope(run);
  const auto with = [&](auto shape) { visit(shape, pack(run, plan, x, y, shape.kTile, shape.kWide)); };
  if (plan.float64) {
    with(NarrowDouble());
  } else if (plan.device.group_count > 1) {
    with(NarrowFloat());
  } else {
    with(WideFloat());
  }
  run.wait();
}

}  // namespace credal_fast::cuda
