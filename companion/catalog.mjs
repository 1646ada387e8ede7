// What this dsh offers. None of it needs a session.
import { isSignedIn } from "./account.mjs";
import { listPresets, scopeOf } from "./presets.mjs";
import { rowOf, warn } from "./services.mjs";

/** @import { Companion, Context, Methods, Untyped } from "./types.d.ts" */

/**
 * @param {Companion} companion
 * @returns {Methods}
 */
export function catalogMethods(companion) {
  const { ctx } = companion;
  /** @type {Promise<unknown> | undefined} */
  let presets;
  return {
    async catalog() {
      presets ??= listPresets(ctx, companion.presetCopy).catch(warn);
      const permissions = ctx.get("permissionPresets");
      const { provider, model } = rowOf(ctx, "acp")?.fiber?.config ?? {};
      return {
        models: (await Promise.all(ctx.get("llm").listProviders().map(modelsOf(ctx)))).flat(),
        presets: (await presets) ?? [],
        profileModel: { provider, model },
        defaultModel: ctx.get("agentDefaultModel")?.currentSelection(),
        defaultSandbox: permissions.resolve(permissions.defaultPreset).sandbox,
        signedIn: await isSignedIn(ctx),
      };
    },

    /** @param {{ cwd: string, preset?: string }} params */
    async commands({ cwd, preset }) {
      const scope = preset ? await scopeOf(ctx, preset) : undefined;
      /** @type {Untyped[][]} */
      const [commands, skills] = [
        ctx.get("commands").list(scope),
        (await ctx.get("skills")?.list({ cwd, scope })) ?? [],
      ];
      return [
        ...commands.map(({ name, description, input }) => ({ name, description, hint: input?.hint, isSkill: false })),
        ...skills
          .filter(({ invocation }) => invocation.userInvocable)
          .map(({ name, description }) => ({ name, description, isSkill: true })),
      ];
    },
  };
}

/**
 * A route that cannot list its models costs only itself.
 * @param {Context} ctx
 * @returns {(route: { id: string, name: string }) => Promise<object[]>}
 */
function modelsOf(ctx) {
  const llm = ctx.get("llm");
  return async (route) => {
    /** @param {{ id: string }} model */
    const describe = async ({ id }) => {
      const { name, description, inputModalities, context, reasoning } = await llm.resolveModelInfo(route.id, id);
      return {
        route: route.id,
        routeName: route.name ?? route.id,
        id,
        name: name ?? id,
        description,
        takesImages: inputModalities?.includes("image") ?? false,
        contextWindow: context?.contextWindow,
        efforts: reasoning?.efforts ?? [],
        defaultEffort: reasoning?.defaultEffort,
      };
    };
    try {
      return await Promise.all((await llm.listModels(route.id)).map(describe));
    } catch (error) {
      warn(error);
      return [];
    }
  };
}
