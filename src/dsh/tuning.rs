//! How a child's Node and allocator are set up. docs/performance.md has what each setting is worth.

use std::path::Path;

use super::Env;
use super::overlay::text;

/// A larger young generation costs more memory than the spare may, and a smaller one slows turns of many tool calls.
const SEMI_SPACE_MB: usize = 8;
const NODE_DEFAULT_HELPERS: usize = 4;
/// Left alone, glibc keeps about 25 MB that the boot has freed. Lower thresholds would cost page faults at each prompt.
const MALLOC: [(&str, &str); 3] =
    [("MALLOC_ARENA_MAX", "1"), ("MALLOC_MMAP_THRESHOLD_", "2097152"), ("MALLOC_TRIM_THRESHOLD_", "4194304")];

/// What to add to `env` for a boot. The user's own settings win. Adoption takes these away again, before any command
/// can inherit them.
pub(super) fn variables(env: &Env, cores: usize, compile_cache: &Path) -> Vec<(&'static str, String)> {
    // V8's helper threads would otherwise push dsh's one main thread off a small machine's cores.
    let helpers = cores.saturating_sub(1).clamp(1, NODE_DEFAULT_HELPERS);
    // Of two equal flags, Node takes the later.
    let own = env.get("NODE_OPTIONS").unwrap_or_default();
    let flags = format!("--max-semi-space-size={SEMI_SPACE_MB} --v8-pool-size={helpers} {own}");
    let defaults = MALLOC.map(|(name, value)| (name, value.to_owned())).into_iter();
    let defaults = defaults.chain([("NODE_COMPILE_CACHE", text(compile_cache))]);
    defaults.filter(|(name, _)| env.get(name).is_none()).chain([("NODE_OPTIONS", flags)]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tuned(mut env: Env, cores: usize) -> Env {
        env.extend(variables(&env, cores, Path::new("cache")));
        env
    }

    #[test]
    fn the_users_own_settings_win() {
        let mut own = Env::default();
        own.extend([("MALLOC_ARENA_MAX", "8"), ("NODE_OPTIONS", "--max-semi-space-size=64")]);
        let env = tuned(own, 2);
        assert_eq!(env.get("MALLOC_ARENA_MAX"), Some("8"));
        assert_eq!(env.get("MALLOC_TRIM_THRESHOLD_"), Some("4194304"));
        assert!(env.get("NODE_OPTIONS").unwrap().ends_with(" --max-semi-space-size=64"));
    }

    #[test]
    fn one_core_is_left_to_the_main_thread() {
        for (cores, helpers) in [(1, 1), (2, 1), (4, 3), (64, 4)] {
            let env = tuned(Env::default(), cores);
            assert!(env.get("NODE_OPTIONS").unwrap().contains(&format!("--v8-pool-size={helpers} ")), "{cores}");
        }
    }
}
