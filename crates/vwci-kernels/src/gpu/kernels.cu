// Our own GPU kernels. Maps are channels last, and hold `Real`: f32, or bf16 with -DBF16.
// Arithmetic is always f32.
//
// Every parameter is eight bytes wide, so that a launch is a list of words. No thread talks to
// another and no header is needed, so emulator.cpp can run this file as plain C++.

typedef unsigned long long Word;

#ifdef BF16
typedef unsigned short Real;

__device__ inline float widen(Real value) { return __uint_as_float((unsigned)value << 16); }

// Rounds to nearest, ties to even. Rounding could turn a NaN into an infinity or a zero.
__device__ inline Real narrow(float value) {
  unsigned bits = __float_as_uint(value);
  return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}
#else
typedef float Real;

__device__ inline float widen(Real value) { return value; }
__device__ inline Real narrow(float value) { return value; }
#endif

__device__ inline unsigned thread_index() { return blockIdx.x * blockDim.x + threadIdx.x; }

// A thread takes N neighbouring values in one access: 4 where the launch says `wide`, else 1.
template <int N> struct alignas(N * sizeof(Real)) Pack {
  Real values[N];
};

template <int N> __device__ inline void load(float (&into)[N], const Real *from) {
  Pack<N> pack = *reinterpret_cast<const Pack<N> *>(from);
  for (int i = 0; i < N; i++) into[i] = widen(pack.values[i]);
}

// Writes gain × values, on top of what is there if `add`.
template <int N> __device__ inline void store(Real *into, const float (&values)[N], float gain, bool add) {
  float old[N] = {};
  if (add) load(old, into);
  Pack<N> pack;
  for (int i = 0; i < N; i++) pack.values[i] = narrow(old[i] + gain * values[i]);
  *reinterpret_cast<Pack<N> *>(into) = pack;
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
};

template <int N>
__device__ inline void copy_values(Real *into, const Real *from, unsigned count, unsigned width,
                                   unsigned into_stride, unsigned from_stride, bool add) {
  unsigned at = thread_index() * N;
  if (at >= count) return;
  unsigned row = at / width, column = at % width;
  float values[N];
  load(values, from + row * from_stride + column);
  store(into + row * into_stride + column, values, 1.0f, add);
}

// Copies or adds `count` values, in rows of `width` that lie a stride apart.
extern "C" __global__ void copy_rows(Real *into, const Real *from, Word count, Word width, Word into_stride,
                                     Word from_stride, Word add, Word wide) {
  if (wide) copy_values<4>(into, from, count, width, into_stride, from_stride, add);
  else copy_values<1>(into, from, count, width, into_stride, from_stride, add);
}

struct Affine {
  const float *shift, *scale, *mean, *variance;
  float epsilon;
  unsigned channels;

  __device__ float apply(float value, unsigned at) const {
    unsigned channel = at % channels;
    if (scale) value = (value - mean[channel]) * scale[channel] / sqrtf(variance[channel] + epsilon);
    return value + shift[channel];
  }
};

template <int N>
__device__ inline void activate_values(Real *y, const Real *x, Affine affine, const Real *branch, float gain,
                                       bool relu, Mask mask, unsigned count) {
  unsigned at = thread_index() * N;
  if (at >= count) return;
  float values[N], others[N] = {};
  load(values, x + at);
  if (branch) load(others, branch + at);
  for (int i = 0; i < N; i++) {
    float value = affine.shift ? affine.apply(values[i], at + i) : values[i];
    value += gain * others[i];
    // Written so that a NaN gets through.
    if (relu && value <= 0.0f) value = 0.0f;
    values[i] = value * mask.factor(at + i);
  }
  store(y + at, values, 1.0f, false);
}

// y = mask × relu(affine(x) + gain × branch). A null pointer leaves its part out: the affine part
// is a bias with `shift` alone, and a batch norm by running statistics with all four vectors.
extern "C" __global__ void activate(Real *y, const Real *x, const float *shift, const float *scale,
                                    const float *mean, const float *variance, double epsilon, Word channels,
                                    const Real *branch, double gain, Word relu, Word key, Word threshold,
                                    double mask_gain, Word span, Word count, Word wide) {
  Affine affine = {shift, scale, mean, variance, (float)epsilon, (unsigned)channels};
  Mask mask = {key, (unsigned)threshold, (float)mask_gain, (unsigned)span};
  if (wide) activate_values<4>(y, x, affine, branch, gain, relu, mask, count);
  else activate_values<1>(y, x, affine, branch, gain, relu, mask, count);
}

template <int N>
__device__ inline void activate_values_backward(Real *dx, bool add_dx, Real *dbranch, bool add_dbranch, float gain,
                                                const Real *dy, const Real *y, Mask mask, unsigned count) {
  unsigned at = thread_index() * N;
  if (at >= count) return;
  float values[N], outputs[N] = {};
  load(values, dy + at);
  if (y) load(outputs, y + at);
  for (int i = 0; i < N; i++) values[i] = y && outputs[i] <= 0.0f ? 0.0f : values[i] * mask.factor(at + i);
  store(dx + at, values, 1.0f, add_dx);
  if (dbranch) store(dbranch + at, values, gain, add_dbranch);
}

// The gradients of `activate` without its affine part. `y` is null if there was no ReLU.
// `dx` and `dbranch` may be the same map.
extern "C" __global__ void activate_backward(Real *dx, Word add_dx, Real *dbranch, Word add_dbranch, double gain,
                                             const Real *dy, const Real *y, Word key, Word threshold,
                                             double mask_gain, Word span, Word count, Word wide) {
  Mask mask = {key, (unsigned)threshold, (float)mask_gain, (unsigned)span};
  if (wide) activate_values_backward<4>(dx, add_dx, dbranch, add_dbranch, gain, dy, y, mask, count);
  else activate_values_backward<1>(dx, add_dx, dbranch, add_dbranch, gain, dy, y, mask, count);
}

// Batch norm takes all the passes' maps, the lanes, at once. Each lane has `rows` pixels and its own
// statistics. `moments` is lanes × channels × 2: the mean, and one over the standard deviation.

// A thread sums every `chunks`th row of a lane's channel. Forward, d is x less its first value, which keeps
// f32 exact when the mean dwarfs the spread, and the sums are of d and d². Backward, d is x less its mean,
// and they are of dy and dy × d.
extern "C" __global__ void norm_sums(float *parts, const Real *x, const Real *dy, const float *moments, Word rows,
                                     Word channels, Word chunks, Word count) {
  unsigned at = thread_index(), width = channels, step = chunks * channels;
  if (at >= count) return;
  unsigned channel = at % width, lane = at / step, size = rows * channels;
  float pivot = dy ? moments[2 * (lane * width + channel)] : widen(x[lane * size + channel]);
  float first = 0.0f, second = 0.0f;
  for (unsigned place = lane * size + at % step; place < (lane + 1) * size; place += step) {
    float offset = widen(x[place]) - pivot, weight = dy ? widen(dy[place]) : offset;
    first += weight;
    second += weight * offset;
  }
  parts[2 * at] = first;
  parts[2 * at + 1] = second;
}

// The means of those sums, laid out as `moments`. Given `x`, it turns them into the moments.
extern "C" __global__ void norm_means(float *means, const float *parts, const Real *x, double epsilon, Word rows,
                                      Word channels, Word chunks, Word count) {
  unsigned at = thread_index(), width = channels;
  if (at >= count) return;
  unsigned channel = at % width, lane = at / width;
  float first = 0.0f, second = 0.0f;
  for (unsigned chunk = lane * chunks; chunk < (lane + 1) * chunks; chunk++) {
    first += parts[2 * (chunk * width + channel)];
    second += parts[2 * (chunk * width + channel) + 1];
  }
  first /= rows;
  second /= rows;
  float variance = second - first * first;
  means[2 * at] = x ? first + widen(x[lane * rows * width + channel]) : first;
  means[2 * at + 1] = x ? 1.0f / sqrtf((variance < 0.0f ? 0.0f : variance) + (float)epsilon) : second;
}

struct Norm {
  const float *moments, *scale;
  unsigned rows, channels, count;

  __device__ unsigned lanes() const { return count / (rows * channels); }
  // Where a value's lane and channel are in `moments`.
  __device__ unsigned pair(unsigned at) const { return 2 * (at / (rows * channels) * channels + at % channels); }
};

template <int N> __device__ inline void normalize_values(Real *y, const Real *x, Norm norm, const float *shift) {
  unsigned at = thread_index() * N;
  if (at >= norm.count) return;
  const float *moments = norm.moments + norm.pair(at);
  unsigned channel = at % norm.channels;
  float values[N];
  load(values, x + at);
  for (int i = 0; i < N; i++)
    values[i] = (values[i] - moments[2 * i]) * moments[2 * i + 1] * norm.scale[channel + i] + shift[channel + i];
  store(y + at, values, 1.0f, false);
}

// It also moves the running mean and unbiased variance the share `momentum` toward their mean over the lanes.
extern "C" __global__ void normalize(Real *y, const Real *x, const float *moments, const float *scale,
                                     const float *shift, float *running_mean, float *running_variance, double momentum,
                                     double epsilon, Word rows, Word channels, Word count, Word wide) {
  Norm norm = {moments, scale, (unsigned)rows, (unsigned)channels, (unsigned)count};
  if (wide) normalize_values<4>(y, x, norm, shift);
  else normalize_values<1>(y, x, norm, shift);
  unsigned pack = wide ? 4 : 1, first = thread_index() * pack;
  for (unsigned channel = first; channel < first + pack && channel < channels; channel++) {
    float mean = 0.0f, variance = 0.0f;
    for (unsigned lane = 0; lane < norm.lanes(); lane++) {
      const float *own = moments + 2 * (lane * channels + channel);
      mean += own[0] / norm.lanes();
      variance += (1.0f / (own[1] * own[1]) - (float)epsilon) / norm.lanes();
    }
    variance = variance < 0.0f ? 0.0f : variance * rows / (rows - 1);
    running_mean[channel] += (float)momentum * (mean - running_mean[channel]);
    running_variance[channel] += (float)momentum * (variance - running_variance[channel]);
  }
}

template <int N>
__device__ inline void normalize_values_backward(Real *dx, bool add, const Real *dy, const Real *x, Norm norm,
                                                 const float *all_means) {
  unsigned at = thread_index() * N;
  if (at >= norm.count) return;
  const float *moments = norm.moments + norm.pair(at), *means = all_means + norm.pair(at);
  float values[N], inputs[N];
  load(values, dy + at);
  load(inputs, x + at);
  for (int i = 0; i < N; i++) {
    float inverse = moments[2 * i + 1], slope = means[2 * i + 1] * inverse * inverse;
    float explained = means[2 * i] + slope * (inputs[i] - moments[2 * i]);
    values[i] = (values[i] - explained) * inverse * norm.scale[at % norm.channels + i];
  }
  store(dx + at, values, 1.0f, add);
}

// `means` are those of the backward sums.
extern "C" __global__ void normalize_backward(Real *dx, Word add, const Real *dy, const Real *x, const float *moments,
                                              const float *means, const float *scale, float *by_scale, float *by_shift,
                                              Word rows, Word channels, Word count, Word wide) {
  Norm norm = {moments, scale, (unsigned)rows, (unsigned)channels, (unsigned)count};
  if (wide) normalize_values_backward<4>(dx, add, dy, x, norm, means);
  else normalize_values_backward<1>(dx, add, dy, x, norm, means);
  unsigned pack = wide ? 4 : 1, first = thread_index() * pack;
  for (unsigned channel = first; channel < first + pack && channel < channels; channel++) {
    by_scale[channel] = by_shift[channel] = 0.0f;
    for (unsigned lane = 0; lane < norm.lanes(); lane++) {
      unsigned pair = 2 * (lane * channels + channel);
      by_shift[channel] += means[pair] * rows;
      by_scale[channel] += means[pair + 1] * rows * moments[pair + 1];
    }
  }
}

// A bias's gradient: each channel's sum over the rows.
extern "C" __global__ void sum_rows(float *sums, const Real *from, Word rows, Word channels) {
  unsigned channel = thread_index();
  if (channel >= channels) return;
  float sum = 0.0f;
  for (Word row = 0; row < rows; row++) sum += widen(from[row * channels + channel]);
  sums[channel] = sum;
}

// The pools that cuDNN isn't given: means over the image, and 2×2 windows on an odd edge. Windows
// don't overlap, so a thread owns one channel of one window, which the image's edge may cut short.
struct Window {
  unsigned first, rows, columns, row_stride, column_stride;

  __device__ Window(unsigned at, unsigned height, unsigned width, unsigned channels, unsigned window_height,
                    unsigned window_width) {
    unsigned down = (height + window_height - 1) / window_height;
    unsigned across = (width + window_width - 1) / window_width;
    unsigned pixel = at / channels, image = pixel / across / down;
    unsigned top = pixel / across % down * window_height, left = pixel % across * window_width;
    first = ((image * height + top) * width + left) * channels + at % channels;
    rows = height - top < window_height ? height - top : window_height;
    columns = width - left < window_width ? width - left : window_width;
    row_stride = width * channels;
    column_stride = channels;
  }

  __device__ unsigned size() const { return rows * columns; }
  __device__ unsigned place(unsigned i) const { return first + i / columns * row_stride + i % columns * column_stride; }

  // The first of the largest values, or a NaN.
  __device__ unsigned largest(const Real *x) const {
    unsigned best = 0;
    for (unsigned i = 1; i < size(); i++) {
      float value = widen(x[place(i)]);
      if (value > widen(x[place(best)]) || value != value) best = i;
    }
    return best;
  }
};

extern "C" __global__ void pool(Real *y, const Real *x, Word is_max, Word height, Word width, Word channels,
                                Word window_height, Word window_width, Word count) {
  unsigned at = thread_index();
  if (at >= count) return;
  Window window(at, height, width, channels, window_height, window_width);
  if (is_max) {
    y[at] = x[window.place(window.largest(x))];
    return;
  }
  float sum = 0.0f;
  for (unsigned i = 0; i < window.size(); i++) sum += widen(x[window.place(i)]);
  y[at] = narrow(sum / window.size());
}

extern "C" __global__ void pool_backward(Real *dx, Word add, const Real *dy, const Real *x, Word is_max,
                                         Word height, Word width, Word channels, Word window_height,
                                         Word window_width, Word count) {
  unsigned at = thread_index();
  if (at >= count) return;
  Window window(at, height, width, channels, window_height, window_width);
  float gradient[1];
  load(gradient, dy + at);
  unsigned best = is_max ? window.largest(x) : 0;
  for (unsigned i = 0; i < window.size(); i++) {
    float share = is_max ? (i == best ? 1.0f : 0.0f) : 1.0f / window.size();
    store(dx + window.place(i), gradient, share, add);
  }
}

// One sweep of `SgdStep`.
extern "C" __global__ void sgd(float *parameters, float *velocity, const float *gradient, double rate,
                               double momentum, double weight_decay, Word nesterov, Word count) {
  unsigned at = thread_index();
  if (at >= count) return;
  float slope = gradient[at] + (float)weight_decay * parameters[at];
  float moved = (float)momentum * velocity[at] + slope;
  velocity[at] = moved;
  parameters[at] -= (float)rate * (nesterov ? slope + (float)momentum * moved : moved);
}
