// Paseo's MCP servers, and the names under which dsh offers their tools, which no function of dsh's tells.
import { createHash } from "node:crypto";
import { setTimeout } from "node:timers/promises";
import { load, rootOf, warn } from "./services.mjs";

/** @import { Companion, Methods, Untyped } from "./types.d.ts" */

const ODD = /[^\w-]/g;
const LONGEST_TOOL_NAME = 64;

/**
 * Over ACP, servers start one by one, one failure fails the session, and a silent server is not named for a minute.
 * @param {Companion} companion
 * @returns {Methods}
 */
export function mcpMethods(companion) {
  return {
    /**
     * Null once the server's tools are there; else why they are not.
     * @param {{ name: string, config: { env?: object, headers?: object }, limitMs: number }} params
     */
    async mcp_server({ name, config, limitMs }) {
      const client = await load(companion.ctx, "dsh-mcp-client");
      /** @type {Untyped} */
      let mounting;
      try {
        const checked = client.Config({ ...config, serverName: serverName(name), failOnStartupError: true });
        mounting = rootOf(companion).ctx.plugin(client, checked);
        const silence = setTimeout(limitMs, `it did not answer in ${limitMs / 1000} s`, { ref: false });
        const problem = await Promise.race([Promise.resolve(mounting).then(() => null), silence]);
        if (problem) throw new Error(problem);
        return null;
      } catch (/** @type {Untyped} */ error) {
        Promise.resolve(mounting?.dispose()).catch(warn);
        return String((error.cause ?? error).message);
      }
    },
  };
}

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
