// Canonical Huffman codes in shared memory (RFC 1951, section 3.2.2).
#pragma once
#include "bits.cuh"

constexpr u32 MAX_CODE_BITS = 15;

// An entry has its codeword's length in the low four bits, and the symbol's meaning above them.
__device__ inline u32 codeword_bits(u32 entry) { return entry & 15; }

template <u32 SYMBOLS, u32 TABLE_BITS> struct HuffmanCode {
  // Entries by the stream's next bits; zero where the codeword is longer than `TABLE_BITS`.
  u16 table[1 << TABLE_BITS];
  // Entries in the order of their codewords.
  u16 sorted[SYMBOLS];
  // For each length: the end of its codewords, padded to 15 bits, and their end in `sorted`.
  u32 limits[MAX_CODE_BITS + 1];
  u32 ends[MAX_CODE_BITS + 1];

  // Sorts the symbols, and returns whether the lengths make a code. A whole CUDA warp calls it.
  // `meaning` gives a symbol's entry without the length.
  template <typename Meaning> __device__ bool sort(const u8 *lengths, u32 count, Meaning meaning) {
    const u32 lane = lane_id();
    const bool is_length = lane >= 1 && lane <= MAX_CODE_BITS;
    if (lane <= MAX_CODE_BITS) ends[lane] = 0;
    __syncwarp();
    for (u32 symbol = lane; symbol < count; symbol += WARP)
      if (lengths[symbol] != 0) atomicAdd(&ends[lengths[symbol]], 1);
    __syncwarp();
    const u32 codewords = is_length ? ends[lane] : 0;
    const u32 through = warp_scan(codewords);
    const u32 limit = warp_scan(is_length ? codewords << (MAX_CODE_BITS - lane) : 0);
    const u32 used = last_lane(through);
    const u32 space = last_lane(limit);
    if (lane <= MAX_CODE_BITS) {
      limits[lane] = limit;
      ends[lane] = through - codewords;
    }
    __syncwarp();
    for (u32 first = 0; first < count; first += WARP) {
      const u32 symbol = first + lane;
      const u32 length = symbol < count ? lengths[symbol] : 0;
      const u32 peers = __match_any_sync(ALL_LANES, length);
      const u32 rank = __popc(low_bits(peers, lane));
      if (length != 0) sorted[ends[length] + rank] = meaning(symbol) | length;
      __syncwarp();
      if (length != 0 && rank == 0) ends[length] += __popc(peers);
      __syncwarp();
    }
    constexpr u32 COMPLETE = 1 << MAX_CODE_BITS;
    if (space == COMPLETE) return true;
    // As in libdeflate, a lone one-bit codeword takes both values of its bit, and an empty code
    // stands for symbol 0. No other incomplete code is allowed.
    if (lane == 0) {
      sorted[0] = sorted[1] = used == 0 ? meaning(0) | 1 : sorted[0];
      limits[1] = COMPLETE;
      ends[1] = 2;
    }
    __syncwarp();
    return used == 0 || (used == 1 && space == COMPLETE / 2);
  }

  // The entry of the codeword that starts `bits`, or zero if its length is not in the range.
  __device__ u32 search(u32 bits, u32 shortest, u32 longest) const {
    const u32 codeword = __brev(bits) >> (32 - MAX_CODE_BITS);
    for (u32 length = shortest; length <= longest; ++length) {
      if (codeword < limits[length])
        return sorted[ends[length] - 1 -
                      ((limits[length] - 1 - codeword) >> (MAX_CODE_BITS - length))];
    }
    return 0;
  }

  // Fills the table of a sorted code. `thread` is the caller's index among `threads`.
  __device__ void fill(u32 thread, u32 threads) {
    for (u32 bits = thread; bits < 1 << TABLE_BITS; bits += threads)
      table[bits] = search(bits, 1, TABLE_BITS);
  }

  // The entry of the codeword that starts `bits`. The code is complete, so there is one.
  __device__ u32 decode(u32 bits) const {
    const u32 entry = table[low_bits(bits, TABLE_BITS)];
    return entry != 0 ? entry : search(bits, TABLE_BITS + 1, MAX_CODE_BITS);
  }
};
