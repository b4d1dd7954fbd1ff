// A zlib encoder, one thread block to a stream and one lane to a word of eight bytes.
// `deflate/mod.rs` describes the format's choices. Here the steps are: count symbols, fit a code,
// sum each CUDA warp's bits, and let every lane OR its own bits into place.
#pragma once
#include "common.cuh"

constexpr u32 THREADS = 1024;
constexpr u32 WARPS = THREADS / WARP;
constexpr u32 SYMBOLS = 286;
constexpr u32 END_OF_BLOCK = 256;
constexpr u32 MAX_CODE_BITS = 15;
// zlib's header, the block's header, and four bits for each literal, length and distance code.
constexpr u32 CODE_LENGTHS_START = 16 + 17 + 19 * 3;
constexpr u32 HEADER_BITS = CODE_LENGTHS_START + 4 * (SYMBOLS + 2);
constexpr u32 COUNT_TABLES = 8;
constexpr u32 ADLER_MODULUS = 65521;

struct Stream {
  const u8 *bytes; // aligned to 8, and readable up to the next multiple of 8
  u32 len;
};

struct Deflater {
  u32 counts[COUNT_TABLES][SYMBOLS];
  u32 weights[2 * SYMBOLS];
  u16 parents[2 * SYMBOLS];
  u8 lengths[SYMBOLS];
  // Each code's bits, shifted above its length in the low byte. The codes of runs, indexed by their
  // number of words, include the distance.
  u32 codes[SYMBOLS];
  u32 run_codes[WARP + 1];
};

// What one lane must write for its word.
struct Token {
  u64 word;
  u32 len;      // the word's bytes that are in the stream
  u32 literals; // `len`, or 0 within a run
  u32 run;      // the words in the run that starts here
};

__device__ inline Token tokenize(const Stream &stream, u32 group) {
  const u32 start = 8 * (group * WARP + lane_id());
  Token token = {0, start < stream.len ? smaller(stream.len - start, 8U) : 0, 0, 0};
  if (token.len > 0) token.word = *reinterpret_cast<const u64 *>(stream.bytes + start);
  const bool repeats =
      token.len == 8 && start > 0 && token.word == stream.bytes[start - 1] * 0x0101010101010101ULL;
  const u64 all = __ballot_sync(ALL_LANES, repeats);
  token.literals = repeats ? 0 : token.len;
  if (repeats && (all << 1 >> lane_id() & 1) == 0)
    token.run = __ffsll(i64(~(all >> lane_id()))) - 1;
  return token;
}

// Each CUDA warp takes consecutive groups, so that its bits are contiguous.
template <typename Visit> __device__ inline void for_each_token(const Stream &stream, Visit visit) {
  const u32 groups = (stream.len + 8 * WARP - 1) / (8 * WARP);
  const u32 each = (groups + WARPS - 1) / WARPS;
  for (u32 group = warp_id() * each; group < smaller(groups, (warp_id() + 1) * each); ++group) {
    visit(tokenize(stream, group), 8 * (group * WARP + lane_id()));
  }
}

struct LengthSymbol {
  u32 symbol;
  u32 extra;
  u32 extra_len;

  __device__ explicit LengthSymbol(u32 words) {
    const u32 excess = 8 * words - 3;
    extra_len = 29 - __clz(i32(excess));
    symbol = 257 + 4 * extra_len + (excess >> extra_len);
    extra = excess & ((1U << extra_len) - 1);
  }
};

// Leaves the counts in the first table, and returns the stream's Adler-32.
__device__ inline u32 count_symbols(const Stream &stream, Deflater &deflater) {
  for (u32 index = threadIdx.x; index < COUNT_TABLES * SYMBOLS; index += THREADS) {
    deflater.counts[index / SYMBOLS][index % SYMBOLS] = index == END_OF_BLOCK ? 1 : 0;
  }
  __syncthreads();
  u32 *counts = deflater.counts[lane_id() % COUNT_TABLES];
  u64 sum = 0;
  u64 weighted = 0;
  for_each_token(stream, [&](const Token &token, u32 start) {
    for (u32 index = 0; index < token.len; ++index) {
      const u32 byte = u8(token.word >> 8 * index);
      sum += byte;
      weighted += u64(byte) * (stream.len - start - index);
      if (token.literals > 0) atomicAdd(&counts[byte], 1);
    }
    if (token.run > 0) atomicAdd(&counts[LengthSymbol(token.run).symbol], 1);
  });
  u32 low;
  u32 high;
  block_offset(u32(sum % ADLER_MODULUS), low);
  block_offset(u32(weighted % ADLER_MODULUS), high);
  for (u32 table = 1; table < COUNT_TABLES && threadIdx.x < SYMBOLS; ++table) {
    deflater.counts[0][threadIdx.x] += deflater.counts[table][threadIdx.x];
  }
  __syncthreads();
  return (high + stream.len) % ADLER_MODULUS << 16 | (low + 1) % ADLER_MODULUS;
}

// Builds the Huffman tree. Joined nodes come out in rising order too, so the lightest node heads
// one of two queues.
__device__ inline void join_leaves(Deflater &deflater, u32 leaves) {
  u32 leaf = 0;
  u32 joined = leaves;
  for (u32 parent = leaves; parent < 2 * leaves - 1; ++parent) {
    u32 weight = 0;
    for (u32 child = 0; child < 2; ++child) {
      const bool take_leaf =
          leaf < leaves && (joined == parent || deflater.weights[leaf] <= deflater.weights[joined]);
      const u32 node = take_leaf ? leaf++ : joined++;
      weight += deflater.weights[node];
      deflater.parents[node] = parent;
    }
    deflater.weights[parent] = weight;
  }
}

__device__ inline void compute_code_lengths(Deflater &deflater) {
  const u32 symbol = threadIdx.x;
  const u32 count = symbol < SYMBOLS ? deflater.counts[0][symbol] : 0;
  u32 total;
  u32 leaves;
  block_offset(count, total);
  block_offset(count > 0 ? 1 : 0, leaves);
  u32 rank = 0;
  for (u32 other = 0; other < SYMBOLS && count > 0; ++other) {
    const u32 theirs = deflater.counts[0][other];
    rank += theirs > 0 && (theirs < count || (theirs == count && other < symbol)) ? 1 : 0;
  }
  // Raising the rarest counts flattens the tree; once all are equal it is nine deep.
  for (u32 min_count = larger(total >> 13, 1U);; min_count *= 2) {
    if (count > 0) deflater.weights[rank] = larger(count, min_count);
    __syncthreads();
    if (threadIdx.x == 0) join_leaves(deflater, leaves);
    __syncthreads();
    u32 depth = 0;
    for (u32 node = rank; count > 0 && node != 2 * leaves - 2; node = deflater.parents[node])
      ++depth;
    if (symbol < SYMBOLS) deflater.lengths[symbol] = depth;
    if (__syncthreads_or(depth > MAX_CODE_BITS) == 0) return;
  }
}

__device__ inline void assign_codes(Deflater &deflater) {
  const u32 symbol = threadIdx.x;
  if (symbol < SYMBOLS) {
    const u32 length = deflater.lengths[symbol];
    u32 code = 0;
    for (u32 other = 0; other < SYMBOLS; ++other) {
      const u32 theirs = deflater.lengths[other];
      if (theirs > 0 && (theirs < length || (theirs == length && other < symbol)))
        code += 1U << (length - theirs);
    }
    deflater.codes[symbol] = length > 0 ? __brev(code) >> (32 - length) << 8 | length : 0;
  }
  __syncthreads();
  if (threadIdx.x <= WARP) {
    const LengthSymbol run(larger(threadIdx.x, 1U));
    const u32 code = deflater.codes[run.symbol];
    const u32 with_extra = (code | run.extra << (8 + u8(code))) + run.extra_len + 1;
    deflater.run_codes[threadIdx.x] = threadIdx.x > 0 ? with_extra : 0;
  }
  __syncthreads();
}

struct Bits {
  u64 value;
  u32 len;

  __device__ void append(u32 code) {
    value |= u64(code >> 8) << len;
    len += u8(code);
  }
};

// A token's bits, in two halves of at most 60.
__device__ inline void emit_codes(const Deflater &deflater, const Token &token, Bits (&halves)[2]) {
  halves[0] = halves[1] = {0, 0};
  halves[0].append(deflater.run_codes[token.run]);
  for (u32 index = 0; index < 8; ++index) {
    if (index < token.literals)
      halves[index / 4].append(deflater.codes[u8(token.word >> 8 * index)]);
  }
}

// ORs bits into zeroed words.
__device__ inline void put_bits(u32 *words, u64 position, u64 value) {
  u32 *word = words + position / 32;
  const u32 shift = position % 32;
  if (u32(value << shift) != 0) atomicOr(word, u32(value << shift));
  for (value = value >> 1 >> (31 - shift); value != 0; value >>= 32) atomicOr(++word, u32(value));
}

// The layout of a stream under its Huffman code: checksum, bit offsets and length.
struct StreamLayout {
  u32 adler;
  u32 warp_start;
  u32 end_of_block;
  u32 len; // of the whole zlib stream, in bytes
};

__device__ inline StreamLayout build_code(const Stream &stream, Deflater &deflater) {
  StreamLayout layout;
  layout.adler = count_symbols(stream, deflater);
  compute_code_lengths(deflater);
  assign_codes(deflater);
  u32 lane_bits = 0;
  for_each_token(stream, [&](const Token &token, u32) {
    Bits halves[2];
    emit_codes(deflater, token, halves);
    lane_bits += halves[0].len + halves[1].len;
  });
  u32 total;
  layout.warp_start = HEADER_BITS + __shfl_sync(ALL_LANES, block_offset(lane_bits, total), 0);
  layout.end_of_block = HEADER_BITS + total;
  layout.len = (layout.end_of_block + deflater.lengths[END_OF_BLOCK] + 7) / 8 + 4;
  return layout;
}

// Writes the zlib stream `offset` bytes into `words`, which must be zero there.
__device__ inline void write_stream(const Stream &stream, const Deflater &deflater,
                                    const StreamLayout &layout, u32 *words, u32 offset) {
  const u64 origin = 8 * u64(offset);
  if (threadIdx.x == 0) {
    put_bits(words, origin, 0x0178 | 0b101 << 16 | (SYMBOLS - 257) << 19 | 1 << 24 | 15ULL << 29);
    // The three repeat codes are unused, and the sixteen lengths have four bits each.
    put_bits(words, origin + 33 + 9, 04444444444444444ULL);
    put_bits(words, origin + layout.end_of_block, deflater.codes[END_OF_BLOCK] >> 8);
    put_bits(words, origin + 8 * u64(layout.len - 4), __byte_perm(layout.adler, 0, 0x0123));
  }
  if (threadIdx.x < SYMBOLS + 2) {
    const u32 length = threadIdx.x < SYMBOLS ? deflater.lengths[threadIdx.x] : 1;
    put_bits(words, origin + CODE_LENGTHS_START + 4 * u64(threadIdx.x), __brev(length) >> 28);
  }
  u64 position = origin + layout.warp_start;
  for_each_token(stream, [&](const Token &token, u32) {
    Bits halves[2];
    emit_codes(deflater, token, halves);
    const u32 len = halves[0].len + halves[1].len;
    const u32 through = warp_scan(len);
    const u64 start = position + through - len;
    if (len <= 64) {
      put_bits(words, start, halves[0].value | halves[1].value << halves[0].len);
    } else {
      put_bits(words, start, halves[0].value);
      put_bits(words, start + halves[0].len, halves[1].value);
    }
    position += last_lane(through);
  });
  __syncthreads();
}
