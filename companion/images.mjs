// Paseo shows an image from a file with a known extension, which dsh's own store does not have.
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { warn } from "./services.mjs";

/** @import { Companion } from "./types.d.ts" */
/** @typedef {{ attachmentId: string, mediaType: string }} Image */

/**
 * @param {string} folder
 * @param {Image} image
 */
export function imagePath(folder, { attachmentId, mediaType }) {
  return join(folder, `${attachmentId.replace(/^.*:|\W/g, "")}.${mediaType.replace(/^.*\/|\W/g, "")}`);
}

/**
 * @param {Companion} companion
 * @param {Image[]} images
 */
export async function exportImages({ ctx, imageFolder }, images) {
  for (const image of images) {
    try {
      const { data } = await ctx.get("attachments").readImage(image);
      await mkdir(imageFolder, { recursive: true, mode: 0o700 });
      await writeFile(imagePath(imageFolder, image), data, { mode: 0o600 });
    } catch (error) {
      warn(error);
    }
  }
}
