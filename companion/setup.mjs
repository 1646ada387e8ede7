// Readies the process, and then the one session that it serves.
import { offerPresetRun } from "./asks.mjs";
import { contextOf } from "./entries.mjs";
import { restoreReadFiles } from "./files.mjs";
import { mountPresets, usePreset } from "./presets.mjs";
import { inheritedEnvironment } from "./process.mjs";
import { load, warn } from "./services.mjs";

/** @import { Agent, Companion, Methods } from "./types.d.ts" */

const ESSENTIAL = "agents attachments commands llm permissionPresets sandboxPolicy sessionQuery systemPrompt tools";
/** After every section of dsh's own. */
const INSTRUCTIONS_ORDER = 10300;

/**
 * @param {Companion} companion
 * @returns {Methods}
 */
export function setupMethods(companion) {
  const { ctx, channel } = companion;
  return {
    /** @param {{ askTool: boolean, presets: boolean, presetCopy: string, imageFolder: string }} params */
    async hello({ askTool, presets, presetCopy, imageFolder }) {
      Object.assign(companion, { presetCopy, imageFolder });
      if (askTool && !ctx.get("tools").get("ask_user_question")) {
        await load(ctx, "dsh-tool-ask-user")
          .then((plugin) => ctx.plugin(plugin))
          .catch(warn);
      }
      if (presets) await mountPresets(ctx, presetCopy);
      const { APP_IDENTITY } = await load(ctx, "dsh-llm");
      const missing = ESSENTIAL.split(" ").filter((name) => !ctx.get(name));
      return { version: APP_IDENTITY?.version, missing, env: inheritedEnvironment(ctx) };
    },

    /**
     * dsh stores none of this, so it is needed after every resume too.
     * @param {{ sessionId: string, preset?: string, instructions?: string, readFiles?: string,
     *   presetRun?: { name: string, description: string, parameters: object } }} params
     */
    async attach({ sessionId, preset, instructions, readFiles, presetRun }) {
      /** @type {Agent} */
      const agent = ctx.get("agents").get(sessionId);
      companion.root = agent;
      if (preset) await usePreset(ctx, agent, preset);
      if (presetRun) await offerPresetRun(companion, agent, presetRun);
      if (instructions) await addInstructions(agent, instructions, Boolean(preset));
      if (readFiles) restoreReadFiles(ctx, agent, readFiles);
      channel.log({ time: Date.now(), entry: contextOf(ctx.get("sessionProjections").snapshot(agent.session)) });
    },
  };
}

/**
 * @param {Agent} agent
 * @param {string} instructions
 * @param {boolean} hasPreset
 */
async function addInstructions(agent, instructions, hasPreset) {
  const prompt = agent.ctx.get("systemPrompt");
  const ours = { name: "paseo:instructions", order: INSTRUCTIONS_ORDER, text: "{{paseo_instructions}}" };
  // A section is a template that rejects unknown `{{names}}`; a variable's value is taken as it is.
  prompt.variable("paseo_instructions", () => instructions);
  prompt.section(ours);
  if (!hasPreset) return;
  // A preset whose persona is `complete` leaves out every other section, so ours must join that one.
  /** @type {{ sections: { name: string, text: string }[] }} */
  const { sections } = await prompt.assemble({ scope: agent, agent });
  if (sections.some(({ name }) => name === ours.name)) return;
  const [{ name, text }] = sections;
  prompt.section({ name, order: 0, complete: true, text: `${text}\n\n${ours.text}` });
}
