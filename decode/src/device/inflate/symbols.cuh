// A Deflate block's header, its two codes, and the literals and matches that they spell.
#pragma once
#include "huffman.cuh"
#include "window.cuh"

constexpr u32 LITERAL_SYMBOLS = 288;
constexpr u32 DISTANCE_SYMBOLS = 32;
constexpr u32 LENGTH_CODE_SYMBOLS = 19;

// Bits 4 to 7 of a literal/length entry are zero for a literal. Bits 8 to 15 hold the literal, or
// the shortest length less 3.
constexpr u32 END_OF_BLOCK = 0x10;
// With the number of extra bits in bits 4 to 6.
constexpr u32 LENGTH = 0x80;

// Symbols 286 and 287 are reserved. libdeflate reads them as 285.
__device__ inline u32 literal_meaning(u32 symbol) {
  if (symbol < 256) return symbol << 8;
  if (symbol == 256) return END_OF_BLOCK;
  if (symbol >= 285) return 255 << 8 | LENGTH;
  const u32 index = symbol - 257;
  const u32 extra = larger(index / 4, 1U) - 1;
  return (index - 4 * extra) << extra << 8 | LENGTH | extra << 4;
}

// The number of extra bits, then the two bits above them. libdeflate reads 30 and 31 as 29.
__device__ inline u32 distance_meaning(u32 symbol) {
  const u32 index = smaller(symbol, 29U);
  const u32 extra = larger(index / 2, 1U) - 1;
  return (index - 2 * extra) << 8 | extra << 4;
}

// A literal or a match. The end of a block has no length.
struct Token {
  u32 length;
  u32 cell;
};

struct Codes {
  HuffmanCode<LITERAL_SYMBOLS, INFLATE_TABLE_BITS> literals;
  HuffmanCode<DISTANCE_SYMBOLS, INFLATE_TABLE_BITS - 2> distances;

  // Consumes 1 to 48 bits.
  __device__ Token read(const Input &input, BitReader &reader) const {
    u32 bits = reader.peek();
    u32 entry = literals.decode(bits);
    if ((entry & LENGTH) == 0) {
      reader.skip(input, codeword_bits(entry));
      return {(entry & END_OF_BLOCK) != 0 ? 0U : 1U, entry >> 8};
    }
    u32 extra = entry >> 4 & 7;
    const u32 length = 3 + (entry >> 8) + low_bits(bits >> codeword_bits(entry), extra);
    reader.skip(input, codeword_bits(entry) + extra);
    bits = reader.peek();
    entry = distances.decode(bits);
    extra = entry >> 4 & 15;
    reader.skip(input, codeword_bits(entry) + extra);
    return {length, MATCH | (entry >> 8) << extra | low_bits(bits >> codeword_bits(entry), extra)};
  }
};

enum class BlockType : u8 { STORED, FIXED, DYNAMIC, INVALID };

struct Header {
  BlockType type;
  bool is_last;
  // The bit at which the block's data starts.
  u32 data;
  u32 stored_len;
};

// What one CUDA warp needs while it reads a header.
struct HeaderReader {
  HuffmanCode<LENGTH_CODE_SYMBOLS, 7> length_code;
  u8 lengths[LITERAL_SYMBOLS + DISTANCE_SYMBOLS];

  // Reads the header at `start`, and sorts the block's codes. A whole CUDA warp calls it, and every
  // lane reads the same bits.
  __device__ Header read(const Input &input, u32 start, Codes &codes) {
    BitReader reader(input, start);
    const bool is_last = reader.take(input, 1) != 0;
    const auto type = BlockType(reader.take(input, 2));
    u32 stored_len = 0;
    bool is_valid = false;
    if (type == BlockType::STORED) {
      reader.skip(input, (8 - reader.position % 8) % 8);
      stored_len = reader.take(input, 16);
      is_valid = (stored_len ^ reader.take(input, 16)) == 0xffff;
    } else if (type == BlockType::FIXED) {
      set_fixed_lengths();
      is_valid = sort(codes, LITERAL_SYMBOLS, DISTANCE_SYMBOLS);
    } else if (type == BlockType::DYNAMIC) {
      const u32 literals = 257 + reader.take(input, 5);
      const u32 distances = 1 + reader.take(input, 5);
      is_valid = read_length_code(input, reader) &&
                 read_lengths(input, reader, literals + distances) &&
                 sort(codes, literals, distances);
    }
    is_valid = is_valid && reader.position + 8 * stored_len <= input.end;
    return {is_valid ? type : BlockType::INVALID, is_last, reader.position, stored_len};
  }

private:
  __device__ void set_fixed_lengths() {
    for (u32 symbol = lane_id(); symbol < LITERAL_SYMBOLS; symbol += WARP)
      lengths[symbol] = symbol < 144 || symbol >= 280 ? 8 : symbol < 256 ? 9 : 7;
    lengths[LITERAL_SYMBOLS + lane_id()] = 5;
  }

  __device__ bool sort(Codes &codes, u32 literals, u32 distances) const {
    return codes.literals.sort(lengths, literals, [](u32 at) { return literal_meaning(at); }) &&
           codes.distances.sort(lengths + literals, distances,
                                [](u32 at) { return distance_meaning(at); });
  }

  __device__ bool read_length_code(const Input &input, BitReader &reader) {
    const u32 listed = 4 + reader.take(input, 4);
    for (u32 index = 0; index < LENGTH_CODE_SYMBOLS; ++index) {
      // The order is 16, 17, 18, 0, and then outwards from 8: 8, 7, 9, 6 and so on.
      const u32 outwards = index % 2 == 0 ? 6 + index / 2 : 9 - index / 2;
      const u32 symbol = index < 3 ? 16 + index : index == 3 ? 0 : outwards;
      const u32 length = index < listed ? reader.take(input, 3) : 0;
      if (lane_id() == 0) lengths[symbol] = length;
    }
    if (!length_code.sort(lengths, LENGTH_CODE_SYMBOLS, [](u32 at) { return at << 4; }))
      return false;
    length_code.fill(lane_id(), WARP);
    __syncwarp();
    return true;
  }

  __device__ bool read_lengths(const Input &input, BitReader &reader, u32 count) {
    u32 length = 0;
    for (u32 done = 0; done < count;) {
      const u32 entry = length_code.table[low_bits(reader.peek(), 7)];
      const u32 symbol = entry >> 4;
      reader.skip(input, codeword_bits(entry));
      if (symbol < 16) {
        length = symbol;
        if (lane_id() == 0) lengths[done] = length;
        ++done;
        continue;
      }
      const u32 run =
          symbol == 18 ? 11 + reader.take(input, 7) : 3 + reader.take(input, symbol - 14);
      if ((symbol == 16 && done == 0) || run > count - done) return false;
      if (symbol != 16) length = 0;
      for (u32 index = lane_id(); index < run; index += WARP) lengths[done + index] = length;
      done += run;
    }
    return true;
  }
};
