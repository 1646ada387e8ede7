// The pipe's framing: one JSON value on each line.

const NEWLINE = 0x0a;

export function encodeLine(value: object): Buffer {
  return Buffer.from(`${JSON.stringify(value)}\n`);
}

/**
 * Returns a consumer of chunks that calls `onLine` for each finished line, looking at each byte once.
 * `node:readline` would also split at U+2028, which JSON leaves unescaped, and deliver a crashed writer's half line.
 */
export function splitLines(onLine: (line: Buffer) => void): (chunk: Buffer) => void {
  let pieces: Buffer[] = [];
  return (chunk) => {
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      const line = Buffer.concat([...pieces, chunk.subarray(start, end)]);
      pieces = [];
      start = end + 1;
      onLine(line);
    }
    if (start < chunk.length) pieces.push(chunk.subarray(start));
  };
}
