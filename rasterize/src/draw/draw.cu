// Draws features with antialiasing. The Rust files beside it are the twins.
//
// A CUDA warp takes one cell through the features from the last to the first. Lanes share out a
// feature's edges, with integer atomics, and then each blends half a row.
#include "areas.cuh"
#include "pattern.cuh"

constexpr u32 THREADS = 256;
constexpr u32 WARPS = THREADS / WARP;
constexpr u32 CELL_SIDE = 16;
constexpr u32 GROUP = CELL_SIDE * CELL_SIDE / WARP;
constexpr u32 STEPS = 4096;
constexpr u32 AREA_PER_STEP = 16;
constexpr float FULL_AREA = float(STEPS * AREA_PER_STEP);
constexpr float OPAQUE = 0.999F;
constexpr float TINY = 1e-20F;
// The bits of infinity. The bits of non-negative floats sort as their values do.
constexpr u32 FAR = 0x7f800000;

struct Symbol {
  u32 dimension;
  u32 fill;
  u32 stroke;
  float half_width;
  float radius;
  float reach;
};

struct DrawJob {
  Scene scene;
  const u32 *colours;
  Symbol symbols[3];
  u32 uses_colours;
  float opacity;
};

struct ListedSymbol {
  u32 feature;
  u32 pattern;
  Symbol symbol;
};

struct ListedJob {
  DrawJob draw;
  const ListedSymbol *symbols;
  const Pattern *patterns;
  const double *lengths;
  double length_scale;
};

// One CUDA warp's pixels, clear between features. Each lane's pixels lie in one shared-memory bank.
struct Planes {
  i32 areas[GROUP * WARP];
  u32 nearest[GROUP * WARP];
};

__device__ inline u32 slot(u32 row, u32 column) {
  return column % GROUP * WARP + row * 2 + column / GROUP;
}

struct Coverage {
  const Cell &cell;
  Planes &planes;
  double reach;
  i32 winding;

  __device__ void fill(Point from, Point to) const {
    sweep<i32, STEPS, AREA_PER_STEP>(cell, from, to, winding,
                                     [this](i32 row, i32 column, i32 change) {
                                       atomicAdd(&planes.areas[slot(row, column)], change);
                                     });
  }

  template <typename Measure>
  __device__ void update_distances(Point from, Point to, const Measure &measure) const {
    const auto first = [this](double a, double b) { return ceil(smaller(a, b) - reach - 0.5); };
    const auto end = [this](double a, double b) { return floor(larger(a, b) + reach + 0.5); };
    const i32 first_row = cell.row(first(from.y, to.y));
    const i32 end_row = cell.row(end(from.y, to.y));
    if (first_row == end_row || cell.column(first(from.x, to.x)) == cell.column(end(from.x, to.x)))
      return;
    const double dx = to.x - from.x;
    const double dy = to.y - from.y;
    const double length = dx * dx + dy * dy;
    const double inverse = length > 1e-18 ? 1.0 / length : 0.0;
    for (i32 row = first_row; row < end_row; ++row) {
      const double y = cell.top + row + 0.5 - from.y;
      const bool is_slanted = fabs(dx) > 4.0 && fabs(dy) > 1.0;
      const double one = is_slanted ? from.x + clamped((y - reach) / dy, 0.0, 1.0) * dx : from.x;
      const double other = is_slanted ? from.x + clamped((y + reach) / dy, 0.0, 1.0) * dx : to.x;
      const i32 end_column = cell.column(end(one, other));
      for (i32 column = cell.column(first(one, other)); column < end_column; ++column) {
        const double x = cell.left + column + 0.5 - from.x;
        const double square = measure(Point{x, y}, Point{dx, dy}, (x * dx + y * dy) * inverse);
        atomicMin(&planes.nearest[slot(row, column)], __float_as_uint(float(square)));
      }
    }
  }

  __device__ void start_path(const Path &path) { winding = winding_of(path); }

  template <typename Measure>
  __device__ void add_edge(Point from, Point to, const Measure &measure) const {
    if (winding != 0) fill(from, to);
    if (reach > 0.0) update_distances(from, to, measure);
  }

  __device__ void edge(u32 /*index*/, Point from, Point to) const {
    add_edge(from, to, [](Point offset, Point edge, double along) {
      return squared_distance(offset, edge, clamped(along, 0.0, 1.0));
    });
  }

  __device__ void edges_to_left(double from, double to) const {
    if (winding != 0) fill({cell.left - 1.0, from}, {cell.left - 1.0, to});
  }
};

// The coverage of a stroke that has dashes, or caps that are not round.
struct PatternedCoverage {
  Coverage coverage;
  Stroke stroke;
  const double *lengths;
  double length_scale;

  __device__ void start_path(const Path &path) {
    coverage.start_path(path);
    stroke.is_open = path.dimension == LINES;
    stroke.total = lengths[path.end - 1] * length_scale;
  }

  __device__ void edge(u32 index, Point from, Point to) const {
    const double start = lengths[index] * length_scale;
    const double end = lengths[index + 1] * length_scale;
    coverage.add_edge(from, to, [&](Point offset, Point edge, double along) {
      return stroke.measure(start, end, offset, edge, along);
    });
  }

  __device__ void edges_to_left(double from, double to) const { coverage.edges_to_left(from, to); }
};

// The accumulated colour of one pixel.
struct Accumulator {
  float colour[3];
  float alpha;
  float taken;
};

struct Premultiplied {
  float channels[4];

  __device__ explicit Premultiplied(u32 word) {
    channels[3] = float(word >> 24) / 255.0F;
    for (u32 channel = 0; channel < 3; ++channel)
      channels[channel] = float(word >> 8 * channel & 255) * channels[3];
  }
};

__device__ inline float band(float distance, float half_width) {
  return clamped(smaller(half_width + 0.5F - distance, 2.0F * half_width), 0.0F, 1.0F);
}

struct Shader {
  Symbol symbol;
  Premultiplied fill;
  Premultiplied stroke;

  __device__ void composite_under(Accumulator &pixel, i32 signed_area, float nearest) const {
    if (pixel.alpha >= OPAQUE || (signed_area == 0 && nearest == __uint_as_float(FAR))) return;
    const bool has_fill = fill.channels[3] > 0.0F;
    const float distance = sqrtf(nearest);
    const float area = smaller(fabsf(float(signed_area)) * (1.0F / FULL_AREA), 1.0F);
    const float shape = symbol.dimension == POINTS ? band(distance, symbol.radius) : area;
    const float inside = has_fill ? shape : 0.0F;
    const float stroked =
        stroke.channels[3] > 0.0F ? band(fabsf(distance - symbol.radius), symbol.half_width) : 0.0F;
    const float filled = inside * (1.0F - stroked * stroke.channels[3]);
    const float cover = stroked + inside * (1.0F - stroked);
    const float free = has_fill && symbol.dimension == AREAS ? smaller(cover, 1.0F - pixel.taken)
                                                             : cover * (1.0F - pixel.taken);
    const float through = larger(1.0F - pixel.alpha / larger(pixel.taken, TINY), 0.0F);
    const float weight = (free + (cover - free) * through) / larger(cover, TINY);
    const auto added = [&](u32 channel) {
      return (stroke.channels[channel] * stroked + fill.channels[channel] * filled) * weight;
    };
    for (u32 channel = 0; channel < 3; ++channel) pixel.colour[channel] += added(channel);
    pixel.alpha += added(3);
    pixel.taken += free;
  }
};

// One CUDA warp's cell, and this lane's pixels in it.
struct Canvas {
  const DrawJob &job;
  Cell cell;
  Planes &planes;
  Accumulator pixels[GROUP];

  __device__ u32 row() const { return lane_id() / 2; }
  __device__ u32 first_column() const { return lane_id() % 2 * GROUP; }

  __device__ void clear_slot(u32 index) const {
    planes.areas[index * WARP + lane_id()] = 0;
    planes.nearest[index * WARP + lane_id()] = FAR;
  }

  // A lone point has no edges to share out, so each lane measures its own pixels.
  __device__ void update_point_distances(u32 feature) const {
    const Window &window = job.scene.window;
    for (i32 copy = window.first_copy; copy < window.end_copy; ++copy) {
      const Point point = to_pixel(window, copy, job.scene.outlines.points[feature]);
      const double y = cell.top + row() + 0.5 - point.y;
      for (u32 index = 0; index < GROUP; ++index) {
        const double x = cell.left + (first_column() + index) + 0.5 - point.x;
        u32 &nearest = planes.nearest[index * WARP + lane_id()];
        nearest = smaller(nearest, __float_as_uint(float(x * x + y * y)));
      }
    }
  }

  __device__ void blend(const Shader &shader) {
    __syncwarp();
    u32 total = 0;
    for (u32 index = 0; index < GROUP; ++index) total += planes.areas[index * WARP + lane_id()];
    const u32 left_half = __shfl_up_sync(ALL_LANES, total, 1);
    u32 area = first_column() == 0 ? 0 : left_half;
#pragma unroll
    for (u32 index = 0; index < GROUP; ++index) {
      area += planes.areas[index * WARP + lane_id()];
      const float nearest = __uint_as_float(planes.nearest[index * WARP + lane_id()]);
      clear_slot(index);
      shader.composite_under(pixels[index], i32(area), nearest);
    }
    __syncwarp();
  }

  __device__ void draw(u32 index, u32 colour) {
    const Feature *features = job.scene.outlines.features;
    const Feature feature = features != nullptr ? features[index] : Feature{{}, 0, 0, POINTS};
#pragma unroll 1
    for (u32 dimensions = feature.dimensions; dimensions != 0;) {
      const Symbol symbol = job.symbols[take_lane(dimensions)];
      if (features == nullptr) {
        update_point_distances(index);
      } else {
        Coverage coverage = {cell, planes, symbol.reach, 0};
        trace(job.scene, feature, symbol.dimension, cell, coverage);
      }
      const bool uses_colours = job.uses_colours != 0;
      blend({symbol,
             Premultiplied(uses_colours && symbol.dimension != LINES ? colour : symbol.fill),
             Premultiplied(uses_colours && symbol.dimension == LINES ? colour : symbol.stroke)});
    }
  }

  __device__ void draw_listed(const ListedJob &listed_job, const ListedSymbol &listed) {
    const Feature *features = job.scene.outlines.features;
    const Symbol &symbol = listed.symbol;
    Coverage coverage = {cell, planes, symbol.reach, 0};
    if (features == nullptr) {
      update_point_distances(listed.feature);
    } else if (listed.pattern == SOLID) {
      trace(job.scene, features[listed.feature], symbol.dimension, cell, coverage);
    } else {
      const Stroke stroke = {listed_job.patterns[listed.pattern], symbol.half_width, symbol.radius,
                             false, 0.0};
      PatternedCoverage patterned = {coverage, stroke, listed_job.lengths, listed_job.length_scale};
      trace(job.scene, features[listed.feature], symbol.dimension, cell, patterned);
    }
    blend({symbol, Premultiplied(symbol.fill), Premultiplied(symbol.stroke)});
  }

  // The smallest part of the cell that contains every pixel that is not yet opaque.
  __device__ Cell unfinished() const {
    u32 columns = 0;
#pragma unroll
    for (u32 index = 0; index < GROUP; ++index)
      columns |= u32(pixels[index].alpha < OPAQUE) << (first_column() + index);
    const u32 halves = __ballot_sync(ALL_LANES, columns != 0);
    for (u32 distance = 1; distance < WARP; distance *= 2)
      columns |= __shfl_sync(ALL_LANES, columns, lane_id() ^ distance);
    if (halves == 0) return {0, 0, 0, 0};
    const i32 first_row = (__ffs(int(halves)) - 1) / 2;
    const i32 end_row = (33 - __clz(int(halves))) / 2;
    return cell.overlap({cell.left + (__ffs(int(columns)) - 1), cell.top + first_row,
                         cell.left + (32 - __clz(int(columns))), cell.top + end_row});
  }

  __device__ void finish(u32 x, u32 y) const {
    const DeviceRasterBuffer &out = job.scene.out;
    const u32 *size = job.scene.window.size;
    const auto byte = [](float level) { return u8(clamped(level + 0.5F, 0.0F, 255.0F)); };
#pragma unroll
    for (u32 index = 0; index < GROUP; ++index) {
      const u32 column = x + first_column() + index;
      if (column >= size[0] || y + row() >= size[1]) continue;
      const u32 out_pixel = job.scene.first_pixel + (y + row()) * out.width + column;
      const Accumulator &pixel = pixels[index];
      const u8 alpha = byte(pixel.alpha * job.opacity * 255.0F);
      const float scale = 1.0F / larger(pixel.alpha, TINY);
      out.alpha[out_pixel] = alpha;
      for (u32 channel = 0; channel < 3; ++channel)
        out.values[3 * out_pixel + channel] = alpha == 0 ? 0 : byte(pixel.colour[channel] * scale);
    }
  }
};

KERNEL(THREADS) draw(const DrawJob *__restrict__ jobs) {
  __shared__ Planes planes[WARPS];
  const DrawJob &job = jobs[blockIdx.x];
  const Scene &scene = job.scene;
  const u32 across = (scene.window.size[0] + CELL_SIDE - 1) / CELL_SIDE;
  const u32 warp = blockIdx.y * WARPS + warp_id();
  const u32 x = warp % across * CELL_SIDE;
  const u32 y = warp / across * CELL_SIDE;
  if (y >= scene.window.size[1]) return;
  Canvas canvas = {job, cell_at(scene.window, x, y, CELL_SIDE), planes[warp_id()], {}};
  for (u32 index = 0; index < GROUP; ++index) canvas.clear_slot(index);
  __syncwarp();
  Cell open = canvas.cell;
  for (u32 passed = 0; passed < scene.count && !open.is_empty(); passed += WARP) {
    const bool exists = passed + lane_id() < scene.count;
    const u32 feature = exists ? listed(scene, scene.count - 1 - passed - lane_id()) : 0;
    const bool is_near = exists && !locate(scene, feature, open).is_empty();
    const u32 colour = is_near && job.colours != nullptr ? job.colours[feature] : u32(is_near);
    u32 lanes = __ballot_sync(ALL_LANES, colour != 0);
    if (lanes == 0) continue;
    while (lanes != 0) {
      const u32 lane = take_lane(lanes);
      canvas.draw(__shfl_sync(ALL_LANES, feature, lane), __shfl_sync(ALL_LANES, colour, lane));
    }
    open = canvas.unfinished();
  }
  canvas.finish(x, y);
}

// Whether a symbol can change a cell, by its own margin and not by that of the largest.
__device__ inline bool reaches(Scene scene, const ListedSymbol &listed, const Cell &cell) {
  scene.window.margin = larger(listed.symbol.reach, 1.0F);
  return !locate(scene, listed.feature, cell).is_empty();
}

// A kernel of its own, so that the registers which dashes need do not slow plain drawing. Sharing
// the loop through a template makes that kernel spill more.
KERNEL(THREADS) draw_listed(const ListedJob *__restrict__ jobs) {
  __shared__ Planes planes[WARPS];
  const ListedJob &job = jobs[blockIdx.x];
  const Scene &scene = job.draw.scene;
  const u32 across = (scene.window.size[0] + CELL_SIDE - 1) / CELL_SIDE;
  const u32 warp = blockIdx.y * WARPS + warp_id();
  const u32 x = warp % across * CELL_SIDE;
  const u32 y = warp / across * CELL_SIDE;
  if (y >= scene.window.size[1]) return;
  Canvas canvas = {job.draw, cell_at(scene.window, x, y, CELL_SIDE), planes[warp_id()], {}};
  for (u32 index = 0; index < GROUP; ++index) canvas.clear_slot(index);
  __syncwarp();
  Cell open = canvas.cell;
  for (u32 passed = 0; passed < scene.count && !open.is_empty(); passed += WARP) {
    const ListedSymbol *top = job.symbols + (scene.count - 1 - passed);
    const bool exists = passed + lane_id() < scene.count;
    u32 lanes = __ballot_sync(ALL_LANES, exists && reaches(scene, *(top - lane_id()), open));
    if (lanes == 0) continue;
    while (lanes != 0) canvas.draw_listed(job, *(top - take_lane(lanes)));
    open = canvas.unfinished();
  }
  canvas.finish(x, y);
}
