// Inflates gzip members, one thread block to a member. `codec/deflate.rs` is the twin.
#include "inflater.cuh"

// Only a header with no optional fields is read, which is what the writers of Zarr make.
constexpr u32 GZIP_MAGIC = 0x00088b1f;
constexpr u32 GZIP_HEADER = 10;
constexpr u32 GZIP_TRAILER = 8;

// A CRC is a polynomial over bits, with the coefficient of x^0 in the highest one.
constexpr u32 CRC_POLYNOMIAL = 0xedb88320;
constexpr u32 CRC_ONE = 1U << 31;

__device__ u32 times_x(u32 crc) { return crc >> 1 ^ (crc % 2 == 0 ? 0 : CRC_POLYNOMIAL); }

__device__ u32 multiply(u32 a, u32 b) {
  u32 product = 0;
  for (; a != 0; a <<= 1, b = times_x(b)) product ^= a >= CRC_ONE ? b : 0;
  return product;
}

// What `crc` becomes if `count` zero bytes follow.
__device__ u32 append_zeros(u32 crc, u32 count) {
  for (u32 power = CRC_ONE >> 8; count != 0; count /= 2, power = multiply(power, power))
    if (count % 2 == 1) crc = multiply(crc, power);
  return crc;
}

// The CRC-32 of all bytes is the sum of each thread's part, followed by zeros in place of the rest.
// Every thread calls it.
__device__ u32 crc32(const u8 *bytes, u32 len) {
  __shared__ u32 sum;
  if (threadIdx.x == 0) sum = 0;
  __syncthreads();
  const u32 share = (len + THREADS - 1) / THREADS;
  const u32 end = smaller(len, (threadIdx.x + 1) * share);
  u32 crc = threadIdx.x == 0 ? ~0U : 0;
  for (u32 index = threadIdx.x * share; index < end; ++index) {
    crc ^= bytes[index];
    for (u32 bit = 0; bit < 8; ++bit) crc = times_x(crc);
  }
  atomicXor(&sum, append_zeros(crc, len - end));
  __syncthreads();
  return ~sum;
}

__device__ u32 little_endian(const Input &input, u32 offset) {
  u32 value = 0;
  for (u32 byte = 0; byte < 4; ++byte) value |= input.byte(offset + byte) << 8 * byte;
  return value;
}

__device__ Status gunzip_member(const StreamJob &job, Shared &shared) {
  if (job.stored_len > MAX_STORED_LEN || job.decoded_len > MAX_DECODED_LEN) return Status::TOO_SLOW;
  if (job.stored_len < GZIP_HEADER + GZIP_TRAILER) return Status::REFUSED;
  const u32 trailer = job.stored_len - GZIP_TRAILER;
  const Input input = {reinterpret_cast<const u32 *>(job.stored), job.stored_len / 4 - 1,
                       8 * trailer};
  if (input.word(0) != GZIP_MAGIC || little_endian(input, trailer + 4) != job.decoded_len)
    return Status::REFUSED;
  Inflater inflater = {shared,
                       input,
                       {shared.cells, job.to, job.decoded_len},
                       i32(BASE_STEPS + job.decoded_len / DECODED_BYTES_PER_STEP),
                       8 * GZIP_HEADER};
  if (!inflater.inflate_blocks())
    return inflater.steps_left < 0 ? Status::TOO_SLOW : Status::REFUSED;
  const bool is_valid = crc32(job.to, job.decoded_len) == little_endian(input, trailer) &&
                        (inflater.position + 7) / 8 == trailer;
  return is_valid ? Status::DECODED : Status::REFUSED;
}

// `statuses` gets 0 for each member that has exactly its length and the right checksum.
KERNEL(THREADS, INFLATE_BLOCKS) gunzip_members(const StreamJob *jobs, u32 *statuses) {
  __shared__ Shared shared;
  const Status status = gunzip_member(jobs[blockIdx.x], shared);
  if (threadIdx.x == 0) statuses[blockIdx.x] = u32(status);
}
