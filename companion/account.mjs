// The user's sign-in to a DeepSeek account, which dsh has from 0.2 on. Its token never leaves dsh.

/**
 * Reads only what dsh has stored.
 * @param {any} ctx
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
 * The account's wallets, as `{status: "ready", value, bonusWallets}`; else the status `failed` or `signed-out`.
 * @param {any} ctx
 * @param {{ version: string }} params The version of dsh, which DeepSeek asks of every client.
 * @returns {Promise<object>}
 */
export async function accountBalance(ctx, { version }) {
  const client = { version, locale: "en", timezoneOffsetSeconds: -60 * new Date().getTimezoneOffset() };
  return (await ctx.get("deepseekAccount")?.getBalance(client)) ?? { status: "signed-out" };
}
