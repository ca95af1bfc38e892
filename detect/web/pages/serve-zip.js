// A ZIP file without compression, after PKWARE's APPNOTE. It refers to its blobs, so photos aren't held in memory.

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = (value >>> 1) ^ (value & 1 ? 0xedb88320 : 0);
  return value;
});
const VERSION = 20;
const UTF8_NAMES = 0x800;

/** CRC-32. */
export async function checksum(blob) {
  const bytes = new Uint8Array(await blob.arrayBuffer());
  let crc = -1;
  for (let index = 0; index < bytes.length; index++) crc = (crc >>> 8) ^ CRC_TABLE[(crc ^ bytes[index]) & 255];
  return ~crc >>> 0;
}

const short = (value) => [value & 255, (value >>> 8) & 255];
const long = (value) => [...short(value), ...short(value >>> 16)];

function dosTime(time) {
  const clock = (time.getHours() << 11) | (time.getMinutes() << 5) | (time.getSeconds() >> 1);
  const day = ((time.getFullYear() - 1980) << 9) | ((time.getMonth() + 1) << 5) | time.getDate();
  return [...short(clock), ...short(day)];
}

/** `files` are pairs of a path and a blob, under 4 GB in all. */
export async function zip(files) {
  const parts = [];
  const directory = [];
  const now = dosTime(new Date());
  let offset = 0;
  for (const [path, blob] of files) {
    const name = new TextEncoder().encode(path);
    const fields = [
      ...short(VERSION), ...short(UTF8_NAMES), ...short(0), ...now,
      ...long(await checksum(blob)), ...long(blob.size), ...long(blob.size),
      ...short(name.length), ...short(0),
    ];
    const header = Uint8Array.from([...long(0x04034b50), ...fields, ...name]);
    const noAttributes = Array(10).fill(0);
    parts.push(header, blob);
    directory.push(...long(0x02014b50), ...short(VERSION), ...fields, ...noAttributes, ...long(offset), ...name);
    offset += header.length + blob.size;
  }
  const count = short(files.length);
  const end = [...long(0x06054b50), ...long(0), ...count, ...count, ...long(directory.length), ...long(offset), ...short(0)];
  return new Blob([...parts, Uint8Array.from(directory), Uint8Array.from(end)], { type: "application/zip" });
}
