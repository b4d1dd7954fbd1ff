// Fuzzes the inflate kernel on the emulator against libdeflate, with libFuzzer.
// `scripts/fuzz-inflate` builds it. An input is one byte of options and then raw Deflate data; the
// zlib header, the length and the checksum are supplied here, since a fuzzer could not guess them.
#include "device.hpp"
#include "inflate.cu"

#include <libdeflate.h>
#include <zlib.h>

#include <random>
#include <vector>

extern "C" size_t LLVMFuzzerMutate(u8 *data, size_t len, size_t room);

namespace {

using Bytes = std::vector<u8>;

constexpr size_t MAX_OUTPUT = 3 * WINDOW + 40000;

// The decoded bytes, and whether the data was well formed.
bool reference(const u8 *raw, size_t len, Bytes &out) {
  static libdeflate_decompressor *decompressor = libdeflate_alloc_decompressor();
  size_t made = 0;
  out.assign(MAX_OUTPUT, 0);
  if (libdeflate_deflate_decompress(decompressor, raw, len, out.data(), out.size(), &made) != 0)
    return false;
  out.resize(made);
  return true;
}

// Literals from an alphabet of any size, and copies from near and far.
Bytes generate(std::minstd_rand &random) {
  const size_t len = random() % (MAX_OUTPUT >> random() % 10);
  const size_t alphabet = size_t(1) << random() % 9;
  const size_t literal_odds = size_t(1) << random() % 8;
  const bool is_skewed = random() % 2 == 0;
  Bytes bytes;
  while (bytes.size() < len) {
    if (bytes.empty() || random() % literal_odds != 0) {
      bytes.push_back(random() % (is_skewed ? 1 + random() % alphabet : alphabet));
      continue;
    }
    const size_t distance = 1 + random() % std::min(bytes.size(), size_t(1) << random() % 16);
    for (size_t left = random() % (size_t(2) << random() % 10); left > 0; --left)
      bytes.push_back(bytes[bytes.size() - distance]);
  }
  bytes.resize(len);
  return bytes;
}

// Returns zero if the result does not fit.
size_t compress_randomly(Bytes plain, u8 *to, size_t room, std::minstd_rand &random) {
  if (random() % 2 == 0) {
    libdeflate_compressor *compressor = libdeflate_alloc_compressor(int(random() % 13));
    const size_t len =
        libdeflate_deflate_compress(compressor, plain.data(), plain.size(), to, room);
    libdeflate_free_compressor(compressor);
    return len;
  }
  z_stream stream = {};
  const int level = int(random() % 10);
  const int memory = int(1 + random() % 9);
  deflateInit2(&stream, level, Z_DEFLATED, -15, memory, int(random() % (Z_FIXED + 1)));
  stream.next_in = plain.data();
  stream.next_out = to;
  stream.avail_out = room;
  stream.avail_in = plain.size() / 2;
  deflate(&stream, int(random() % (Z_FULL_FLUSH + 1)));
  stream.avail_in += plain.size() - plain.size() / 2;
  const size_t len = deflate(&stream, Z_FINISH) == Z_STREAM_END ? stream.total_out : 0;
  deflateEnd(&stream);
  return len;
}

void require(bool condition, const char *message) {
  if (condition) return;
  fprintf(stderr, "%s\n", message);
  abort();
}

} // namespace

// Now and then starts afresh from a valid stream, so that no seed files are needed.
extern "C" size_t LLVMFuzzerCustomMutator(u8 *data, size_t len, size_t room, unsigned seed) {
  std::minstd_rand random(seed);
  if (room < 2 || random() % 16 != 0) return LLVMFuzzerMutate(data, len, room);
  data[0] = 0;
  return 1 + compress_randomly(generate(random), data + 1, room - 1, random);
}

extern "C" int LLVMFuzzerTestOneInput(const u8 *data, size_t len) {
  if (len == 0) return 0;
  Bytes expected;
  const bool is_well_formed = reference(data + 1, len - 1, expected);
  const u32 checksum = libdeflate_adler32(1, expected.data(), expected.size());
  Bytes stored = {0x78, 0x9c};
  stored.insert(stored.end(), data + 1, data + len);
  for (int shift = 24; shift >= 0; shift -= 8) stored.push_back(checksum >> shift);
  size_t decoded_len = expected.size();
  const u32 amount = data[0] / 8;
  const u32 damage = amount == 0 ? 0 : data[0] % 8;
  if (damage == 1) decoded_len += amount;
  if (damage == 2) decoded_len = decoded_len > amount ? decoded_len - amount : decoded_len + 1;
  if (damage == 3) stored[stored.size() - 1 - amount / 8] ^= 1 << amount % 8;
  if (damage == 4) stored[amount / 8 % 2] ^= 1 << amount % 8;
  if (damage == 5) stored.resize(amount % 6);

  // Buffers of the exact sizes, so that the address sanitizer sees any access past them.
  const Bytes input(stored);
  Bytes decoded(decoded_len);
  const StreamJob job = {input.data(), decoded.data(), u32(input.size()), u32(decoded.size())};
  u32 status = ~0U;
  const uint64_t arguments[6] = {uint64_t(&job), uint64_t(&status)};
  const emulator::Kernel kernel = [](uint64_t jobs, uint64_t statuses, auto...) {
    inflate_streams(reinterpret_cast<StreamJob *>(jobs), reinterpret_cast<u32 *>(statuses));
  };
  emulator_launch(kernel, {1, 1}, THREADS, arguments);

  const bool is_valid = is_well_formed && (damage == 0 || damage > 5);
  require(status == u32(is_valid ? Status::DECODED : Status::REFUSED), "the outcomes differ");
  require(!is_valid || decoded == expected, "the bytes differ");
  return 0;
}
