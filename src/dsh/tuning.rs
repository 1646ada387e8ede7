//! How a child's Node and allocator are set up. docs/performance.md has the measurements.

use std::path::Path;

use super::Env;
use super::overlay::text;

/// A larger young generation costs more memory than the spare may, and a smaller one slows turns of many tool calls.
const SEMI_SPACE_MB: usize = 8;
const FLAGS: &str = "NODE_OPTIONS";
const NODE_DEFAULT_HELPERS: usize = 4;
/// Left alone, glibc keeps memory that the boot has freed. Lower thresholds would cost page faults at each prompt.
const MALLOC: [(&str, &str); 3] =
    [("MALLOC_ARENA_MAX", "1"), ("MALLOC_MMAP_THRESHOLD_", "2097152"), ("MALLOC_TRIM_THRESHOLD_", "4194304")];

/// Variables for the boot alone, which no command is to inherit. The user's own settings win.
#[derive(Default)]
pub(super) struct Tuning {
    defaults: Vec<(&'static str, String)>,
    /// Our flags, and the user's own after them: of two equal flags, Node takes the later.
    flags: Option<(String, Option<String>)>,
}

impl Tuning {
    pub fn new(env: &Env, cores: usize, compile_cache: &Path) -> Self {
        // V8's helper threads would otherwise push dsh's one main thread off a small machine's cores.
        let helpers = cores.saturating_sub(1).clamp(1, NODE_DEFAULT_HELPERS);
        let flags = format!("--max-semi-space-size={SEMI_SPACE_MB} --v8-pool-size={helpers} ");
        let defaults = MALLOC.map(|(name, value)| (name, value.to_owned())).into_iter();
        let defaults = defaults.chain([("NODE_COMPILE_CACHE", text(compile_cache))]);
        Self {
            defaults: defaults.filter(|(name, _)| env.get(name).is_none()).collect(),
            flags: Some((flags, env.get(FLAGS).map(String::from))),
        }
    }

    pub fn variables(&self) -> impl Iterator<Item = (&'static str, String)> {
        let flags =
            self.flags.iter().map(|(ours, own)| (FLAGS, format!("{ours}{}", own.as_deref().unwrap_or_default())));
        self.defaults.iter().cloned().chain(flags)
    }

    /// What a child would have found without us. A launcher may have changed these variables, or added to the flags.
    pub fn taken_from(&self, mut found: Env) -> Env {
        for (name, value) in &self.defaults {
            if found.get(name) == Some(value) {
                found.unset(name);
            }
        }
        if let Some(((ours, own), flags)) = self.flags.as_ref().zip(found.get(FLAGS)) {
            match flags.replacen(ours, "", 1) {
                rest if rest.is_empty() && own.is_none() => found.unset(FLAGS),
                rest => found.set(FLAGS, rest),
            }
        }
        found
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tuned(mut env: Env, cores: usize) -> Env {
        env.extend(Tuning::new(&env, cores, Path::new("cache")).variables());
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
    fn only_what_the_user_or_a_launcher_set_is_left() {
        for own in [&[][..], &[(FLAGS, "")], &[(FLAGS, "--no-warnings"), ("MALLOC_ARENA_MAX", "1")]] {
            let own = Env::from_iter(own.iter().copied());
            let (tuning, mut found) = (Tuning::new(&own, 2, Path::new("cache")), tuned(own.clone(), 2));
            assert!(tuning.taken_from(found.clone()) == own);

            let launch = |env: &mut Env| {
                env.set(FLAGS, format!("{} --use-openssl-ca", env.get(FLAGS).unwrap_or_default()));
                env.set("MALLOC_ARENA_MAX", "16");
            };
            let mut expected = own;
            launch(&mut found);
            launch(&mut expected);
            assert!(tuning.taken_from(found) == expected);
        }
    }

    #[test]
    fn one_core_is_left_to_the_main_thread() {
        for (cores, helpers) in [(1, 1), (2, 1), (4, 3), (64, 4)] {
            let env = tuned(Env::default(), cores);
            assert!(env.get("NODE_OPTIONS").unwrap().contains(&format!("--v8-pool-size={helpers} ")), "{cores}");
        }
    }
}
