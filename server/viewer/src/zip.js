// Packs files into a zip without compressing them, so that a file and its sidecars upload as one.

const CRC_TABLE = Uint32Array.from({ length: 256 }, (_, byte) => {
  let value = byte;
  for (let bit = 0; bit < 8; bit += 1) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});
const [LOCAL_HEADER, DIRECTORY_ENTRY, DIRECTORY_END] = [0x04034b50, 0x02014b50, 0x06054b50];
const [VERSION, UTF8_NAMES, FIRST_DAY] = [20, 0x800, 0x21];
const LARGEST = 2 ** 32 - 2 ** 20;

/** @param {Blob} file */
async function checksum(file) {
  const reader = file.stream().getReader();
  let crc = ~0;
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    for (const byte of piece.value) crc = CRC_TABLE[(crc ^ byte) & 255] ^ (crc >>> 8);
  }
  return ~crc;
}

/** @param {number[]} values */
const shorts = (...values) => values.flatMap((value) => [value & 255, (value >>> 8) & 255]);
/** @param {number[]} values */
const longs = (...values) => values.flatMap((value) => shorts(value, value >>> 16));

/** @param {File[]} files */
export async function zip(files) {
  if (files.reduce((sum, file) => sum + file.size, 0) > LARGEST) {
    throw new Error("These files are over 4 GB together; zip them and drop the zip.");
  }
  /** @type {BlobPart[]} */
  const parts = [];
  const directory = [];
  let offset = 0;
  for (const file of files) {
    const name = new TextEncoder().encode(file.name);
    const entry = [
      ...shorts(VERSION, UTF8_NAMES, 0, 0, FIRST_DAY),
      ...longs(await checksum(file), file.size, file.size),
      ...shorts(name.length, 0),
    ];
    const header = Uint8Array.from([...longs(LOCAL_HEADER), ...entry, ...name]);
    directory.push(...longs(DIRECTORY_ENTRY), ...shorts(VERSION), ...entry);
    directory.push(...shorts(0, 0, 0), ...longs(0, offset), ...name);
    parts.push(header, file);
    offset += header.length + file.size;
  }
  const end = [
    ...longs(DIRECTORY_END),
    ...shorts(0, 0, files.length, files.length),
    ...longs(directory.length, offset),
    ...shorts(0),
  ];
  return new Blob([...parts, Uint8Array.from([...directory, ...end])]);
}
