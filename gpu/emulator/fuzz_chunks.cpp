// Fuzzes the LZ4 or the Zstd kernel on the emulator: fuzz_chunks SECONDS SEED.
// `scripts/fuzz-chunks` builds it. The kernel must decode what the library compressed, and may
// accept a damaged copy of that only if the library does, and with the library's bytes.
#include "device.hpp"
#ifdef FUZZ_LZ4
#include "lz4.cu"
#else
#include "zstd.cu"
#include <zstd.h>
#endif

#include <chrono>
#include <random>
#include <vector>

#ifdef FUZZ_LZ4
extern "C" int LZ4_compress_HC(const void *from, void *to, int len, int room, int level);
extern "C" int LZ4_compress_fast(const void *from, void *to, int len, int room, int speed);
#endif

namespace {

using Buffer = std::vector<u8>;

constexpr size_t MAX_OUTPUT = 300000;
std::mt19937 generator;

size_t below(size_t limit) { return generator() % limit; }

// Stretches of literals from an alphabet of any size, with copies from near and far.
Buffer generate() {
  const size_t len = 1 + below(MAX_OUTPUT >> below(14));
  Buffer bytes;
  while (bytes.size() < len) {
    const size_t end = std::min(len, bytes.size() + 1 + below(2 * len));
    const size_t alphabet = 1 + below(size_t(1) << below(9));
    const size_t literal_odds = size_t(1) << below(12);
    const size_t longest = size_t(2) << below(16);
    const bool is_skewed = below(2) == 0;
    for (size_t distance = 1; bytes.size() < end;) {
      if (bytes.empty() || below(literal_odds) != 0) {
        bytes.push_back(below(is_skewed ? 1 + below(alphabet) : alphabet));
        continue;
      }
      if (below(2) == 0) distance = 1 + below(std::min(bytes.size(), size_t(1) << below(18)));
      for (size_t left = below(1 + (longest >> below(12))); left > 0; --left)
        bytes.push_back(bytes[bytes.size() - distance]);
    }
  }
  bytes.resize(len);
  return bytes;
}

#ifdef FUZZ_LZ4
Buffer compress(const Buffer &plain) {
  Buffer stored(2 * plain.size() + 64);
  const auto compressor = below(2) == 0 ? LZ4_compress_HC : LZ4_compress_fast;
  stored.resize(compressor(plain.data(), stored.data(), plain.size(), stored.size(), 1 + below(9)));
  return stored;
}

// liblz4 also refuses a match near the end, which the CPU's decoder allows.
bool reference(const Buffer &stored, Buffer &out) {
  size_t at = 0;
  size_t written = 0;
  const auto next = [&]() -> size_t { return at++ < stored.size() ? stored[at - 1] : 0; };
  const auto length = [&](size_t len) {
    for (size_t more = len == 15 ? 255 : 0; more == 255; len += more) more = next();
    return len;
  };
  for (;;) {
    const size_t token = next();
    size_t len = length(token / 16);
    if (at + len > stored.size() || written + len > out.size()) return false;
    while (len-- > 0) out[written++] = next();
    if (at == stored.size()) return written == out.size();
    size_t distance = next();
    distance += 256 * next();
    len = length(token % 16) + 4;
    if (distance == 0 || distance > written || written + len > out.size()) return false;
    for (; len > 0; --len, ++written) out[written] = out[written - distance];
  }
}
#else
Buffer compress(const Buffer &plain) {
  static ZSTD_CCtx *context = ZSTD_createCCtx();
  ZSTD_CCtx_reset(context, ZSTD_reset_session_and_parameters);
  ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, int(below(24)) - 4);
  ZSTD_CCtx_setParameter(context, ZSTD_c_checksumFlag, below(4) == 0);
  ZSTD_CCtx_setParameter(context, ZSTD_c_contentSizeFlag, below(2));
  ZSTD_CCtx_setParameter(context, ZSTD_c_windowLog, below(3) == 0 ? 11 + below(8) : 0);
  Buffer stored(2 * plain.size() + 512);
  stored.resize(ZSTD_compress2(context, stored.data(), stored.size(), plain.data(), plain.size()));
  return stored;
}

bool reference(const Buffer &stored, Buffer &out) {
  return ZSTD_findFrameCompressedSize(stored.data(), stored.size()) == stored.size() &&
         ZSTD_decompress(out.data(), out.size(), stored.data(), stored.size()) == out.size();
}
#endif

// Buffers have their exact sizes, so that the address sanitizer sees any access past them.
bool run_kernel(const Buffer &stored, Buffer &out) {
  const Buffer input(stored);
  const StreamJob job = {input.data(), out.data(), u32(input.size()), u32(out.size())};
  u32 fault = ~0U;
  const uint64_t arguments[6] = {uint64_t(&job), uint64_t(&fault)};
  const emulator::Kernel kernel = [](uint64_t jobs, uint64_t faults, auto...) {
#ifdef FUZZ_LZ4
    decode_lz4(reinterpret_cast<StreamJob *>(jobs), reinterpret_cast<u32 *>(faults));
#else
    decode_zstd(reinterpret_cast<StreamJob *>(jobs), reinterpret_cast<u32 *>(faults));
#endif
  };
  emulator_launch(kernel, {1, 1}, THREADS, arguments);
  return fault == 0;
}

// Headers and tables lie near the start, and the first bits of a stream at its end.
void damage(Buffer &stored) {
  const size_t near = below(std::min(stored.size(), size_t(8) << below(12)));
  const size_t at = below(4) == 0 ? stored.size() - 1 - near : near;
  const size_t len = std::min(stored.size() - at, 1 + below(size_t(1) << below(7)));
  const size_t kind = below(10);
  if (kind == 0 && len < stored.size())
    stored.erase(stored.begin() + at, stored.begin() + at + len);
  if (kind == 1) stored.insert(stored.begin() + at, len, u8(below(256)));
  if (kind == 2) std::fill_n(&stored[at], len, below(2) * 255);
  if (kind == 3) std::generate_n(&stored[at], len, [] { return u8(below(256)); });
  if (kind > 3) stored[at] ^= 1 << below(8);
}

void require(bool condition, const char *message, unsigned seed) {
  if (condition) return;
  fprintf(stderr, "%s, with seed %u\n", message, seed);
  abort();
}

} // namespace

int main(int, char **arguments) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(atoi(arguments[1]));
  size_t valid = 0;
  size_t damaged = 0;
  size_t accepted = 0;
  for (unsigned seed = atoi(arguments[2]); std::chrono::steady_clock::now() < end;
       ++seed, ++valid) {
    generator.seed(seed);
    const Buffer plain = generate();
    const Buffer stored = compress(plain);
    Buffer decoded(plain.size());
    require(run_kernel(stored, decoded) && decoded == plain, "a valid stream failed", seed);
    for (size_t copy = 0; copy < 2 + 100000 / (plain.size() + 2000); ++copy, ++damaged) {
      Buffer changed = stored;
      for (size_t left = 1 + below(2); left > 0; --left) damage(changed);
      const size_t len = below(16) == 0 ? 1 + below(2 * plain.size()) : plain.size();
      Buffer actual(len);
      Buffer expected(len);
      if (!run_kernel(changed, actual)) continue;
      require(reference(changed, expected), "only the kernel accepted a stream", seed);
      require(actual == expected, "the bytes differ", seed);
      ++accepted;
    }
  }
  printf("%zu valid streams, and %zu damaged ones of which %zu decoded\n", valid, damaged,
         accepted);
}
