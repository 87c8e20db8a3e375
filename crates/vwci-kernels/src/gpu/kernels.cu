// Our own GPU kernels. Maps hold `Real`: f32, or bf16 with -DBF16. Arithmetic is always f32.
//
// A map is a row of channels for each pixel. Rows lie a `pitch` apart, which is a multiple of PACK,
// so that a thread takes PACK channels in one access. The spare channels of a row's last pack are
// read as zeros, and always written.
//
// Every parameter is eight bytes wide, so that a launch is a list of words. No header is needed, so
// emulator.cpp can run this file as plain C++.

typedef unsigned long long Word;

// As in backend.rs.
constexpr unsigned PACK = 8, BLOCK = 256;

typedef float Values[PACK];

#ifdef BF16
typedef unsigned short Real;

struct alignas(16) Pack {
  unsigned pairs[PACK / 2];
};

__device__ inline float widen(Real value) { return __uint_as_float((unsigned)value << 16); }

// Rounds to nearest, ties to even. Rounding could turn a NaN into an infinity or a zero.
__device__ inline Real narrow(float value) {
  unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

__device__ inline void widen(Values &into, Pack pack) {
  for (unsigned i = 0; i < PACK / 2; i++) {
    into[2 * i] = __uint_as_float(pack.pairs[i] << 16);
    into[2 * i + 1] = __uint_as_float(pack.pairs[i] & 0xffff0000u);
  }
}

__device__ inline Pack narrow(const Values &values) {
  Pack pack;
  for (unsigned i = 0; i < PACK / 2; i++) {
#ifdef __CUDA_ARCH__
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pack.pairs[i]) : "f"(values[2 * i + 1]), "f"(values[2 * i]));
#else
    pack.pairs[i] = narrow(values[2 * i]) | (unsigned)narrow(values[2 * i + 1]) << 16;
#endif
  }
  return pack;
}
#else
typedef float Real;

struct alignas(16) Pack {
  Values values;
};

__device__ inline float widen(Real value) { return value; }
__device__ inline Real narrow(float value) { return value; }

__device__ inline void widen(Values &into, Pack pack) {
  for (unsigned i = 0; i < PACK; i++) into[i] = pack.values[i];
}

__device__ inline Pack narrow(const Values &values) {
  Pack pack;
  for (unsigned i = 0; i < PACK; i++) pack.values[i] = values[i];
  return pack;
}
#endif

__device__ inline unsigned thread_index() { return blockIdx.x * BLOCK + threadIdx.x; }
__device__ inline unsigned least(unsigned a, unsigned b) { return a < b ? a : b; }
__device__ inline unsigned padded(unsigned channels) { return (channels + PACK - 1) / PACK * PACK; }

// A thread's share of a map: one pack of channels, in every `step`th row of one lane. A lane is one
// pass's batch, of `rows` pixels, and `chunks` blocks share its rows. launch.rs counts the blocks.
struct Sweep {
  unsigned across, down, lane, chunk, channel, live, first, end, step;

  __device__ Sweep(unsigned rows, unsigned channels, unsigned chunks) {
    unsigned packs = padded(channels) / PACK;
    across = least(packs, BLOCK);
    down = BLOCK / across;
    unsigned tiles = (packs + across - 1) / across;
    lane = blockIdx.x / tiles / chunks;
    chunk = blockIdx.x / tiles % chunks;
    channel = (blockIdx.x % tiles * across + threadIdx.x % across) * PACK;
    bool idle = channel >= channels || threadIdx.x / across >= down;
    live = idle ? 0 : least(channels - channel, PACK);
    end = (lane + 1) * rows;
    first = idle ? end : lane * rows + chunk * down + threadIdx.x / across;
    step = chunks * down;
  }

  __device__ void load(Values &into, const Real *map, unsigned pitch, unsigned row) const {
    widen(into, *reinterpret_cast<const Pack *>(map + row * pitch + channel));
    for (unsigned i = 0; i < PACK; i++) into[i] = i < live ? into[i] : 0.0f;
  }

  // Writes gain × values, on top of what is there if `add`.
  __device__ void store(Real *map, unsigned pitch, unsigned row, const Values &values, float gain, bool add) const {
    Values sums = {};
    if (add) load(sums, map, pitch, row);
    for (unsigned i = 0; i < PACK; i++) sums[i] += gain * values[i];
    *reinterpret_cast<Pack *>(map + row * pitch + channel) = narrow(sums);
  }
};

// Rounds `rows` packed f32 rows into a map of `count` values. The rest of it is zeros.
extern "C" __global__ void pack_rows(Real *into, Word pitch, const float *from, Word rows, Word channels, Word count) {
  unsigned at = thread_index(), width = channels;
  if (at >= count) return;
  unsigned row = at / (unsigned)pitch, channel = at % (unsigned)pitch;
  into[at] = narrow(row < rows && channel < width ? from[row * width + channel] : 0.0f);
}

// The reverse, for `count` f32 values.
extern "C" __global__ void unpack_rows(float *into, const Real *from, Word pitch, Word channels, Word count) {
  unsigned at = thread_index(), width = channels;
  if (at >= count) return;
  into[at] = widen(from[at / width * (unsigned)pitch + at % width]);
}

// Copies or adds channels of `from`, from its `start` on. The first `kept` channels of `into` stay as they are,
// and the sweep's begin with the first pack that changes.
extern "C" __global__ void copy_channels(Real *into, Word into_pitch, Word add, Word kept, const Real *from,
                                         Word from_pitch, Word start, Word rows, Word channels, Word chunks) {
  Sweep sweep(rows, channels, chunks);
  into += kept / PACK * PACK;
  kept %= PACK;
  for (unsigned row = sweep.first; row < sweep.end; row += sweep.step) {
    Values values = {};
    if (kept == 0 && start % PACK == 0) {
      sweep.load(values, from + start, from_pitch, row);
    } else {
      if (sweep.channel < kept && !add) sweep.load(values, into, into_pitch, row);
      for (unsigned i = 0; i < PACK; i++)
        if (i < sweep.live && sweep.channel + i >= kept)
          values[i] = widen(from[row * from_pitch + start + sweep.channel + i - kept]);
    }
    sweep.store(into, into_pitch, row, values, 1.0f, add);
  }
}

// The same hash as `Mask::factor` in noise.rs.
struct Mask {
  Word key;
  unsigned threshold;
  float gain;
  // The elements that share a factor.
  unsigned span;

  __device__ float factor(unsigned element) const {
    unsigned hash = (span > 1 ? element / span : element) + (unsigned)key;
    hash = (hash ^ hash >> 16) * 0x7feb352du ^ (unsigned)(key >> 32);
    hash = (hash ^ hash >> 15) * 0x846ca68bu;
    return hash >= threshold ? gain : 0.0f;
  }

  __device__ void apply(Values &values, unsigned first) const {
    if (threshold == 0 && gain == 1.0f) return;
    for (unsigned i = 0; i < PACK; i++) values[i] *= factor(first + i);
  }
};

// A bias or a batch norm is y = (x − mean) × gain + shift. A *table* has these vectors for each lane,
// padded with zeros. A batch norm's also has one over the deviation, and what its backward pass finds.
enum Line { MEAN, GAIN, SHIFT, INVERSE, OFFSET, SLOPE, LINES };

__device__ inline unsigned entry(unsigned lane, Line line, unsigned channel, unsigned channels) {
  return (lane * LINES + line) * padded(channels) + channel;
}

__device__ inline void look_up(Values &into, const float *table, Line line, const Sweep &sweep, unsigned channels) {
  struct alignas(16) Floats {
    Values values;
  } found = {};
  if (table && sweep.live) found = *reinterpret_cast<const Floats *>(table + entry(sweep.lane, line, sweep.channel, channels));
  for (unsigned i = 0; i < PACK; i++) into[i] = found.values[i];
}

struct Affine {
  Values mean, gain, shift;

  __device__ Affine(const float *table, const Sweep &sweep, unsigned channels) {
    look_up(mean, table, MEAN, sweep, channels);
    look_up(gain, table, GAIN, sweep, channels);
    look_up(shift, table, SHIFT, sweep, channels);
  }

  __device__ float of(float x, unsigned i) const { return fmaf(x - mean[i], gain[i], shift[i]); }
};

// The table of a bias, given `shift` alone, or of a batch norm by running statistics.
extern "C" __global__ void fixed_table(float *table, const float *shift, const float *scale, const float *mean,
                                       const float *variance, double epsilon, Word channels) {
  unsigned channel = thread_index();
  if (channel >= padded(channels)) return;
  bool live = channel < channels, is_norm = live && scale;
  table[entry(0, MEAN, channel, channels)] = is_norm ? mean[channel] : 0.0f;
  table[entry(0, GAIN, channel, channels)] = is_norm ? scale[channel] / sqrtf(variance[channel] + (float)epsilon) : live;
  table[entry(0, SHIFT, channel, channels)] = live ? shift[channel] : 0.0f;
}

// y = mask × relu(affine(x) + gain × branch). A null pointer leaves its part out.
extern "C" __global__ void activate(Real *y, Word y_pitch, const Real *x, Word x_pitch, const float *table,
                                    const Real *branch, Word branch_pitch, double gain, Word relu, Word key,
                                    Word threshold, double mask_gain, Word span, Word rows, Word channels,
                                    Word chunks) {
  Sweep sweep(rows, channels, chunks);
  Affine affine(table, sweep, channels);
  Mask mask = {key, (unsigned)threshold, (float)mask_gain, (unsigned)span};
  float branch_gain = gain;
  for (unsigned row = sweep.first; row < sweep.end; row += sweep.step) {
    Values values, others = {};
    sweep.load(values, x, x_pitch, row);
    if (branch) sweep.load(others, branch, branch_pitch, row);
    for (unsigned i = 0; i < PACK; i++) {
      if (table) values[i] = affine.of(values[i], i);
      values[i] += branch_gain * others[i];
      // Written so that a NaN gets through.
      if (relu && values[i] <= 0.0f) values[i] = 0.0f;
    }
    mask.apply(values, row * channels + sweep.channel);
    sweep.store(y, y_pitch, row, values, 1.0f, false);
  }
}

// The gradients of `activate` without its affine part. `y` is null if there was no ReLU.
// `dx` and `dbranch` may be the same map.
extern "C" __global__ void activate_backward(Real *dx, Word dx_pitch, Word add_dx, Real *dbranch, Word dbranch_pitch,
                                             Word add_dbranch, double gain, const Real *dy, Word dy_pitch,
                                             const Real *y, Word y_pitch, Word key, Word threshold, double mask_gain,
                                             Word span, Word rows, Word channels, Word chunks) {
  Sweep sweep(rows, channels, chunks);
  Mask mask = {key, (unsigned)threshold, (float)mask_gain, (unsigned)span};
  float branch_gain = gain;
  for (unsigned row = sweep.first; row < sweep.end; row += sweep.step) {
    Values values, outputs = {};
    sweep.load(values, dy, dy_pitch, row);
    if (y) sweep.load(outputs, y, y_pitch, row);
    mask.apply(values, row * channels + sweep.channel);
    for (unsigned i = 0; i < PACK; i++)
      if (y && outputs[i] <= 0.0f) values[i] = 0.0f;
    sweep.store(dx, dx_pitch, row, values, 1.0f, add_dx);
    if (dbranch) sweep.store(dbranch, dbranch_pitch, row, values, branch_gain, add_dbranch);
  }
}

// Batch norm takes all lanes at once, and each has its own statistics. One kernel leaves two sums
// over each block's rows in `parts`, which is lanes × chunks × 2 × padded channels. The next adds them up.

__device__ inline void write_parts(float *parts, const Values (&sums)[2], const Sweep &sweep, unsigned channels,
                                   unsigned chunks) {
  __shared__ float shared[2 * PACK][BLOCK];
  for (unsigned i = 0; i < 2 * PACK; i++) shared[i][threadIdx.x] = sums[i / PACK][i % PACK];
  __syncthreads();
  if (!sweep.live) return;
  float *own = parts + (sweep.lane * chunks + sweep.chunk) * 2 * padded(channels) + sweep.channel;
  for (unsigned i = threadIdx.x / sweep.across; i < 2 * PACK; i += sweep.down) {
    float sum = 0.0f;
    for (unsigned row = 0; row < sweep.down; row++) sum += shared[i][row * sweep.across + threadIdx.x % sweep.across];
    own[i / PACK * padded(channels) + i % PACK] = sum;
  }
}

// A block has one pack of channels, and its first PACK threads get their two totals.
__device__ inline void total_parts(float (&totals)[2], const float *parts, unsigned lane, unsigned channels,
                                   unsigned chunks) {
  __shared__ float shared[2][BLOCK];
  const float *own = parts + lane * chunks * 2 * padded(channels) + blockIdx.x * PACK + threadIdx.x % PACK;
  totals[0] = totals[1] = 0.0f;
  for (unsigned chunk = threadIdx.x / PACK; chunk < chunks; chunk += BLOCK / PACK)
    for (unsigned i = 0; i < 2; i++) totals[i] += own[(2 * chunk + i) * padded(channels)];
  for (unsigned i = 0; i < 2; i++) shared[i][threadIdx.x] = totals[i];
  __syncthreads();
  if (threadIdx.x < PACK)
    for (unsigned other = PACK; other < BLOCK; other += PACK)
      for (unsigned i = 0; i < 2; i++) totals[i] += shared[i][other + threadIdx.x];
  __syncthreads();
}

// The sums run from the last row to the first. The cache holds the end of what was just written, and
// then the start of what is read next.
__device__ inline unsigned reversed(unsigned row, const Sweep &sweep, unsigned rows) {
  return sweep.end - 1 - (row - sweep.lane * rows);
}

// The sums of d and d², where d is x less its first value. That keeps f32 exact when the mean dwarfs the spread.
extern "C" __global__ void norm_sums(float *parts, const Real *x, Word pitch, Word rows, Word channels, Word chunks) {
  Sweep sweep(rows, channels, chunks);
  Values pivot = {}, sums[2] = {};
  if (sweep.live) sweep.load(pivot, x, pitch, sweep.lane * rows);
  for (unsigned row = sweep.first; row < sweep.end; row += sweep.step) {
    Values values;
    sweep.load(values, x, pitch, reversed(row, sweep, rows));
    for (unsigned i = 0; i < PACK; i++) {
      float offset = values[i] - pivot[i];
      sums[0][i] += offset;
      sums[1][i] += offset * offset;
    }
  }
  write_parts(parts, sums, sweep, channels, chunks);
}

// It also moves the running mean and unbiased variance the share `momentum` toward their mean over the lanes.
extern "C" __global__ void norm_table(float *table, const float *parts, const Real *x, Word pitch, const float *scale,
                                      const float *shift, float *running_mean, float *running_variance,
                                      double momentum, double epsilon, Word lanes, Word rows, Word channels,
                                      Word chunks) {
  unsigned channel = blockIdx.x * PACK + threadIdx.x;
  bool live = threadIdx.x < PACK && channel < channels;
  float means = 0.0f, variances = 0.0f;
  for (unsigned lane = 0; lane < lanes; lane++) {
    float totals[2];
    total_parts(totals, parts, lane, channels, chunks);
    if (threadIdx.x >= PACK) continue;
    float offset = totals[0] / rows, variance = totals[1] / rows - offset * offset;
    variance = variance < 0.0f ? 0.0f : variance;
    float mean = live ? offset + widen(x[lane * rows * pitch + channel]) : 0.0f;
    float inverse = 1.0f / sqrtf(variance + (float)epsilon);
    table[entry(lane, MEAN, channel, channels)] = mean;
    table[entry(lane, GAIN, channel, channels)] = live ? scale[channel] * inverse : 0.0f;
    table[entry(lane, SHIFT, channel, channels)] = live ? shift[channel] : 0.0f;
    table[entry(lane, INVERSE, channel, channels)] = inverse;
    means += mean;
    variances += variance * rows / (rows - 1);
  }
  if (!live) return;
  running_mean[channel] += (float)momentum * (means / lanes - running_mean[channel]);
  running_variance[channel] += (float)momentum * (variances / lanes - running_variance[channel]);
}

// The sums of g and g × (x − mean), where g is dy, shut where a `relu` after the norm was. Working that out
// again saves reading its output. A bias has no table.
extern "C" __global__ void norm_sums_backward(float *parts, const Real *dy, Word dy_pitch, const Real *x, Word x_pitch,
                                              const float *table, Word relu, Word rows, Word channels, Word chunks) {
  Sweep sweep(rows, channels, chunks);
  Affine affine(table, sweep, channels);
  Values sums[2] = {};
  for (unsigned row = sweep.first; row < sweep.end; row += sweep.step) {
    Values values, inputs;
    sweep.load(values, dy, dy_pitch, reversed(row, sweep, rows));
    sweep.load(inputs, x, x_pitch, reversed(row, sweep, rows));
    for (unsigned i = 0; i < PACK; i++) {
      if (relu && affine.of(inputs[i], i) <= 0.0f) values[i] = 0.0f;
      sums[0][i] += values[i];
      sums[1][i] += values[i] * (inputs[i] - affine.mean[i]);
    }
  }
  write_parts(parts, sums, sweep, channels, chunks);
}

// The parameters' gradients, and the part of g that the statistics take up: offset + slope × (x − mean).
extern "C" __global__ void norm_table_backward(float *table, const float *parts, float *by_scale, float *by_shift,
                                               Word lanes, Word rows, Word channels, Word chunks) {
  unsigned channel = blockIdx.x * PACK + threadIdx.x;
  float shifts = 0.0f, scales = 0.0f;
  for (unsigned lane = 0; lane < lanes; lane++) {
    float totals[2];
    total_parts(totals, parts, lane, channels, chunks);
    shifts += totals[0];
    if (threadIdx.x >= PACK || !table) continue;
    float inverse = table[entry(lane, INVERSE, channel, channels)];
    table[entry(lane, OFFSET, channel, channels)] = totals[0] / rows;
    table[entry(lane, SLOPE, channel, channels)] = totals[1] / rows * inverse * inverse;
    scales += totals[1] * inverse;
  }
  if (threadIdx.x >= PACK || channel >= channels) return;
  by_shift[channel] = shifts;
  if (by_scale) by_scale[channel] = scales;
}

extern "C" __global__ void norm_backward(Real *dx, Word dx_pitch, Word add, const Real *dy, Word dy_pitch,
                                         const Real *x, Word x_pitch, const float *table, Word relu, Word rows,
                                         Word channels, Word chunks) {
  Sweep sweep(rows, channels, chunks);
  Affine affine(table, sweep, channels);
  Values offset, slope;
  look_up(offset, table, OFFSET, sweep, channels);
  look_up(slope, table, SLOPE, sweep, channels);
  for (unsigned row = sweep.first; row < sweep.end; row += sweep.step) {
    Values values, inputs;
    sweep.load(values, dy, dy_pitch, row);
    sweep.load(inputs, x, x_pitch, row);
    for (unsigned i = 0; i < PACK; i++) {
      if (relu && affine.of(inputs[i], i) <= 0.0f) values[i] = 0.0f;
      values[i] = (values[i] - offset[i] - slope[i] * (inputs[i] - affine.mean[i])) * affine.gain[i];
    }
    sweep.store(dx, dx_pitch, row, values, 1.0f, add);
  }
}

// Square windows over images of `height` × `width`, whose edges may cut them short.
struct Pool {
  unsigned height, width, size, stride, padding;

  __device__ unsigned windows(unsigned side) const { return (side + stride - 1) / stride; }
  // Along one side, where a window starts and ends, and the first and last that hold a pixel.
  __device__ unsigned start(unsigned window) const { return window * stride < padding ? 0 : window * stride - padding; }
  __device__ unsigned stop(unsigned window, unsigned side) const { return least(window * stride + size - padding, side); }
  __device__ unsigned first(unsigned pixel) const { return pixel + padding < size ? 0 : (pixel + padding - size) / stride + 1; }
  __device__ unsigned last(unsigned pixel, unsigned side) const { return least((pixel + padding) / stride, windows(side) - 1); }

  __device__ unsigned area(unsigned down, unsigned across) const {
    return (stop(down, height) - start(down)) * (stop(across, width) - start(across));
  }

  // A window's sums; or its maxima, with the rows of the first of them or of a NaN.
  __device__ void reduce(Values &found, unsigned (&rows)[PACK], bool is_max, const Sweep &sweep, const Real *x,
                         unsigned pitch, unsigned image, unsigned down, unsigned across) const {
    for (unsigned y = start(down); y < stop(down, height); y++)
      for (unsigned column = start(across); column < stop(across, width); column++) {
        unsigned row = (image * height + y) * width + column;
        bool is_first = y == start(down) && column == start(across);
        Values values;
        sweep.load(values, x, pitch, row);
        for (unsigned i = 0; i < PACK; i++) {
          if (!is_max) {
            found[i] += values[i];
          } else if (is_first || values[i] > found[i] || values[i] != values[i]) {
            found[i] = values[i];
            rows[i] = row;
          }
        }
      }
  }
};

extern "C" __global__ void pool(Real *y, Word y_pitch, const Real *x, Word x_pitch, Word is_max, Word height,
                                Word width, Word size, Word stride, Word padding, Word rows, Word channels,
                                Word chunks) {
  Sweep sweep(rows, channels, chunks);
  Pool pool = {(unsigned)height, (unsigned)width, (unsigned)size, (unsigned)stride, (unsigned)padding};
  unsigned lines = pool.windows(height), columns = pool.windows(width);
  for (unsigned row = sweep.first; row < sweep.end; row += sweep.step) {
    unsigned down = row / columns % lines, across = row % columns, places[PACK];
    Values values = {};
    pool.reduce(values, places, is_max, sweep, x, x_pitch, row / columns / lines, down, across);
    sweep.store(y, y_pitch, row, values, is_max ? 1.0f : 1.0f / pool.area(down, across), false);
  }
}

// Each pixel gathers from the windows that hold it. `x` is null for a mean.
extern "C" __global__ void pool_backward(Real *dx, Word dx_pitch, Word add, const Real *dy, Word dy_pitch,
                                         const Real *x, Word x_pitch, Word height, Word width, Word size, Word stride,
                                         Word padding, Word rows, Word channels, Word chunks) {
  Sweep sweep(rows, channels, chunks);
  Pool pool = {(unsigned)height, (unsigned)width, (unsigned)size, (unsigned)stride, (unsigned)padding};
  unsigned lines = pool.windows(height), columns = pool.windows(width);
  for (unsigned row = sweep.first; row < sweep.end; row += sweep.step) {
    unsigned image = row / pool.width / pool.height, y = row / pool.width % pool.height, column = row % pool.width;
    Values sums = {};
    for (unsigned down = pool.first(y); down <= pool.last(y, height); down++)
      for (unsigned across = pool.first(column); across <= pool.last(column, width); across++) {
        Values gradient, maxima = {};
        unsigned places[PACK] = {};
        sweep.load(gradient, dy, dy_pitch, (image * lines + down) * columns + across);
        if (x) pool.reduce(maxima, places, true, sweep, x, x_pitch, image, down, across);
        float share = 1.0f / pool.area(down, across);
        for (unsigned i = 0; i < PACK; i++) sums[i] += gradient[i] * (x ? places[i] == row : share);
      }
    sweep.store(dx, dx_pitch, row, sums, 1.0f, add);
  }
}

// One sweep of `SgdStep`.
extern "C" __global__ void sgd(float *parameters, float *velocity, const float *gradient, double rate,
                               double momentum, double weight_decay, Word nesterov, Word count) {
  unsigned at = thread_index();
  if (at >= count) return;
  float weight = parameters[at], slope = gradient[at] + (float)weight_decay * weight;
  float moved = (float)momentum * velocity[at] + slope;
  velocity[at] = moved;
  parameters[at] = weight - (float)rate * (nesterov ? slope + (float)momentum * moved : moved);
}
