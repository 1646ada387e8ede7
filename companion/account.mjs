// The user's sign-in to a DeepSeek account, which dsh has from 0.2 on. Its token never leaves dsh.
import { setTimeout } from "node:timers/promises";

/** @import { Context } from "./types.d.ts" */

/**
 * Reads only what dsh has stored.
 * @param {Context} ctx
 * @returns {Promise<boolean>}
 */
export async function isSignedIn(ctx) {
  // dsh throws on a damaged sign-in, which is as good as none.
  const state = await ctx
    .get("deepseekAccount")
    ?.getState()
    .catch(() => undefined);
  return state?.status === "credential-stored";
}

/**
 * The account's wallets, as `{status: "ready", value, bonusWallets}`; else `failed`, `signed-out` or `timed-out`.
 * @param {Context} ctx
 * @param {{ version: string, limitMs: number }} params `version` is dsh's, which DeepSeek asks of every client.
 * @returns {Promise<object>}
 */
export async function accountBalance(ctx, { version, limitMs }) {
  const client = { version, locale: "en", timezoneOffsetSeconds: -60 * new Date().getTimezoneOffset() };
  const late = setTimeout(limitMs, { status: "timed-out" }, { ref: false });
  return (await Promise.race([ctx.get("deepseekAccount")?.getBalance(client), late])) ?? { status: "signed-out" };
}
