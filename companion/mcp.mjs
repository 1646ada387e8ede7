// The names under which dsh offers MCP tools to the model. It has no function that tells them.
import { createHash } from "node:crypto";

const ODD = /[^\w-]/g;
const LONGEST_TOOL_NAME = 64;

/**
 * @param {string} text
 * @param {number} length
 */
const hash = (text, length) => createHash("sha256").update(text).digest("hex").slice(0, length);

/** @param {string} name */
export const isMcpTool = (name) => name.startsWith("mcp__");

/** @param {string} server */
export const mcpToolPrefix = (server) => `mcp__${serverName(server)}__`;

/**
 * @param {string} server
 * @param {string} tool
 */
export function mcpToolName(server, tool) {
  const name = mcpToolPrefix(server) + tool;
  const tidy = name.replace(ODD, "_");
  if (tidy === name && name.length <= LONGEST_TOOL_NAME) return name;
  const suffix = `_${hash(`${serverName(server)}\0${tool}`, 12)}`;
  return tidy.slice(0, LONGEST_TOOL_NAME - suffix.length) + suffix;
}

/** @param {string} server */
function serverName(server) {
  if (/^[\w-]{1,32}$/.test(server)) return server;
  const words = server.normalize("NFKD").split(/[^\w-]+/);
  const stem = words.join("_").replace(/^_+|_+$/g, "");
  return `${stem.slice(0, 20) || "server"}_${hash(server, 8)}`;
}
