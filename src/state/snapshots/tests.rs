use std::collections::BTreeMap;
use std::fs::{self, File};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, SystemTime};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::store::{FILE_MIB, GROWTH_BYTES, KEEP_DAYS, MIB, TOTAL_MIB};
use super::transaction::{self, Intent};
use super::*;
use crate::platform::{permission_bits, set_permission_bits};
use crate::state::{State, digest};

struct Project {
    _folder: tempfile::TempDir,
    root: PathBuf,
    state: State,
    journal: Journal,
}

impl Project {
    /// Holds the user's file `a`, and has the mark `1`.
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let base = folder.path().canonicalize().unwrap();
        let state = State::at(base.join("state"));
        let project = Self { _folder: folder, root: base.join("project"), journal: state.journal("s"), state };
        project.user("a", "mine");
        project.journal.mark("1");
        project
    }

    /// The agent has changed `a` and created `d/b`.
    fn edited() -> Self {
        let project = Self::new();
        project.agent("a", "edited");
        project.agent("d/b", "new");
        project
    }

    fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    fn user(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text).unwrap();
    }

    fn agent(&self, name: &str, text: &str) {
        self.during(name, || self.user(name, text));
    }

    fn during(&self, name: &str, write: impl FnOnce()) {
        self.journal.before_write(&self.path(name));
        write();
        self.journal.after_write(&self.path(name));
    }

    /// Every file as `name=text`, and every empty folder as `name/`.
    fn files(&self) -> String {
        let describe = |path: PathBuf| {
            let name = path.strip_prefix(&self.root).unwrap().display();
            fs::read_to_string(&path).map_or(format!("{name}/"), |text| format!("{name}={text}"))
        };
        let is_leaf = |path: &PathBuf| path.read_dir().map_or(true, |mut inside| inside.next().is_none());
        walk(&self.root).into_iter().filter(is_leaf).map(describe).collect::<Vec<_>>().join(" ")
    }

    fn restore(&self, message: &str) -> String {
        self.journal.restore(message, None).unwrap();
        self.files()
    }

    /// Also checks that a refusal changes nothing.
    fn refusal(&self, message: &str) -> String {
        let before = self.files();
        let error = self.journal.restore(message, Some(("s", "fork"))).unwrap_err().to_string();
        assert_eq!(self.journal.check(message).unwrap_err().to_string(), error);
        assert_eq!((self.files(), self.state.latest_session("s")), (before, "s".into()));
        error.replace(self.root.to_str().unwrap(), "")
    }

    fn stored(&self, folder: &str) -> Vec<PathBuf> {
        walk(&self.state.path("snapshots").join(folder))
    }

    /// A restore whose process is killed once the files are swapped.
    fn killed_restore(&self) -> PathBuf {
        let intent = Intent::new(&self.journal, "1", Some(("s", "fork"))).unwrap();
        intent.begin(&self.state).and_then(|()| intent.swap()).unwrap();
        self.stored("restores").remove(0)
    }

    /// An old file in the store that takes no real space.
    fn ballast(&self, name: &str, size: u64, days: u64) {
        let file = File::create(self.state.folder("snapshots/contents").unwrap().join(name)).unwrap();
        file.set_len(size).unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(days * 86_400)).unwrap();
    }
}

fn walk(folder: &Path) -> Vec<PathBuf> {
    let entries = folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = entries.flat_map(|path| walk(&path).into_iter().chain([path])).collect();
    paths.sort();
    paths
}

#[test]
fn bytes_and_bits_come_back_and_new_files_go() {
    let project = Project::new();
    fs::write(project.path("a"), b"\xff\r\n").unwrap();
    set_permission_bits(&project.path("a"), 0o751).unwrap();
    project.during("a", || {
        project.user("a", "x");
        set_permission_bits(&project.path("a"), 0o644).unwrap();
    });
    project.agent("d/e/b", "x");
    project.agent("kept/c", "x");
    project.user("kept/mine", "y");
    let done = project.state.journal("s").restore("1", Some(("s", "fork"))).unwrap();
    assert_eq!(
        done,
        Restored { restored: vec![project.path("a")], removed: vec![project.path("d/e/b"), project.path("kept/c")] }
    );
    assert_eq!(fs::read(project.path("a")).unwrap(), b"\xff\r\n");
    assert_eq!(permission_bits(&project.path("a").metadata().unwrap()), 0o751);
    assert_eq!(walk(&project.root), ["a", "kept", "kept/mine"].map(|name| project.path(name)));
    assert_eq!((project.state.latest_session("s"), project.stored("restores")), ("fork".into(), vec![]));
}

#[test]
fn links_stay_links() {
    let project = Project::new();
    for (link, target) in [("link", "a"), ("dangling", "b"), ("loop", "loop/loop")] {
        symlink(target, project.path(link)).unwrap();
    }
    project.agent("link", "x");
    project.agent("a", "y");
    project.agent("dangling", "x");
    project.during("loop", || {});
    assert_eq!(project.restore("1"), "a=mine dangling/ link=mine loop/");
    assert!(project.path("link").is_symlink() && project.path("dangling").is_symlink());
    project.during("dangling", || {
        fs::remove_file(project.path("dangling")).unwrap();
        project.user("dangling", "x");
    });
    assert!(project.refusal("1").contains("/dangling could be taken: it is not a regular file"));
}

#[test]
fn any_other_hand_is_refused_by_name() {
    let changes: [fn(&Project); 5] = [
        |project| project.user("d/b", "mine"),
        |project| fs::remove_file(project.path("d/b")).unwrap(),
        |project| set_permission_bits(&project.path("d/b"), 0o700).unwrap(),
        |project| {
            project.user("d/b", "mine");
            project.agent("d/b", "new");
        },
        |project| {
            fs::rename(project.path("d"), project.path("moved")).unwrap();
            symlink("moved", project.path("d")).unwrap();
        },
    ];
    for change in changes {
        let project = Project::edited();
        change(&project);
        assert!(project.refusal("1").contains("changed /d/b after"));
    }
}

#[test]
fn a_failed_write_touches_nothing() {
    let project = Project::new();
    File::create(project.path("big")).unwrap().set_len(FILE_MIB * MIB + 1).unwrap();
    for name in ["a", "b", "big", "a/under-a-file"] {
        project.during(name, || {});
    }
    for name in ["a", "b", "big"] {
        project.user(name, "later");
    }
    project.agent("a", "x");
    assert_eq!(project.restore("1"), "a=later b=later big=later");
}

#[test]
fn overlapping_writes_count_as_one() {
    let project = Project::new();
    project.during("a", || {
        project.user("a", "by the agent");
        project.agent("a", "by a subagent");
    });
    assert_eq!(project.restore("1"), "a=mine");
}

#[test]
fn a_write_without_an_end_blocks_only_if_the_file_changed() {
    let project = Project::edited();
    project.journal.before_write(&project.path("a"));
    project.journal.check("1").unwrap();
    project.user("a", "whose?");
    project.journal.mark("2");
    project.agent("a", "x");
    assert!(project.refusal("1").contains("interrupted while writing /a"));
    assert_eq!(project.restore("2"), "a=whose? d/b=new");
}

#[test]
fn what_is_missing_is_refused_with_the_reason() {
    let project = Project::edited();
    assert!(project.refusal("unknown").contains("no file snapshots from that message"));
    fs::write(&project.stored("contents")[0], "mien").unwrap();
    assert!(project.refusal("1").contains("snapshot of /a is gone or damaged"));

    project.journal.mark("2");
    File::create(project.path("big")).unwrap().set_len(FILE_MIB * MIB + 1).unwrap();
    project.agent("big", "x");
    assert!(project.refusal("2").contains("/big could be taken: it is larger than 16 MiB"));

    project.journal.mark("3");
    fs::remove_dir_all(project.state.path("snapshots/contents")).unwrap();
    fs::write(project.state.path("snapshots/contents"), "").unwrap();
    project.agent("a", "x");
    assert!(project.refusal("3").contains("/a is gone or damaged, or the disk had no room"));

    project.journal.gap("nobody watched");
    project.journal.mark("4");
    assert!(project.refusal("3").contains("on record: nobody watched"));
    project.journal.check("4").unwrap();
}

#[test]
fn a_write_that_could_not_be_recorded_blocks_earlier_marks() {
    let project = Project::edited();
    let (journals, aside) = (project.state.path("snapshots/journals"), project.state.path("aside"));
    fs::rename(&journals, &aside).unwrap();
    fs::write(&journals, "").unwrap();
    project.agent("c", "x");
    fs::remove_file(&journals).unwrap();
    fs::rename(&aside, &journals).unwrap();
    assert!(project.refusal("1").contains("the record could not be written"));
    project.journal.mark("2");
    project.agent("c", "y");
    assert!(matches!(project.state.journal("s").check("1"), Err(SnapshotError::Gap(_))));
    assert_eq!(project.restore("2"), "a=edited c=x d/b=new");
}

#[test]
fn a_kill_before_the_commit_is_rolled_back() {
    let project = Project::edited();
    project.killed_restore();
    let running = transaction::lock(&project.state).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| project.state.recover_restores());
        std::thread::sleep(Duration::from_millis(50));
        let files = project.files();
        running.unlock().unwrap();
        assert!(files.contains(" a=mine "), "a live process's restore was disturbed");
    });
    assert_eq!((project.files(), project.state.latest_session("s")), ("a=edited d/b=new".into(), "s".into()));
    assert_eq!(project.restore("1"), "a=mine");
}

#[test]
fn a_kill_after_the_commit_is_finished() {
    let project = Project::edited();
    let intent = project.killed_restore();
    fs::rename(&intent, intent.with_extension("committed")).unwrap();
    project.state.recover_restores();
    assert_eq!((project.files(), project.state.latest_session("s")), ("a=mine".into(), "fork".into()));
    assert_eq!(project.journal.restore("1", None).unwrap(), Restored::default());
}

#[test]
fn recovery_keeps_what_the_user_wrote_since() {
    let project = Project::edited();
    project.killed_restore();
    project.user("a", "later");
    project.user("d/b", "later");
    project.state.recover_restores();
    assert_eq!((project.files(), project.stored("restores")), ("a=later d/b=later".into(), vec![]));
}

#[test]
fn a_save_in_the_middle_of_a_restore_stops_it() {
    let project = Project::edited();
    let intent = Intent::new(&project.journal, "1", None).unwrap();
    intent.begin(&project.state).unwrap();
    project.user("d/b", "just saved");
    assert!(matches!(intent.swap(), Err(SnapshotError::Changed(_))));
    project.state.recover_restores();
    assert_eq!(project.files(), "a=edited d/b=just saved");
}

#[test]
fn files_stay_when_the_succession_cannot_be_recorded() {
    let project = Project::edited();
    fs::write(project.state.path("sessions"), "").unwrap();
    assert!(matches!(project.journal.restore("1", Some(("s", "fork"))), Err(SnapshotError::Io(_))));
    assert_eq!((project.files(), project.stored("restores")), ("a=edited d/b=new".into(), vec![]));
}

#[test]
fn snapshots_are_private_and_stored_once() {
    let project = Project::edited();
    project.user("twin", "mine");
    project.agent("twin", "x");
    project.restore("1");
    assert_eq!(project.stored("contents").len(), 1);
    assert!(project.stored("").iter().all(|path| permission_bits(&path.metadata().unwrap()) & 0o077 == 0));
}

#[test]
fn pruning_takes_the_expired_and_then_the_oldest() {
    let project = Project::new();
    project.ballast("expired", 1, KEEP_DAYS + 1);
    project.state.prune_snapshots();
    assert_eq!(project.stored("contents").len(), 0);
    project.ballast(&digest("mine"), 4, 3);
    project.agent("a", "uses the oldest again");
    project.ballast("older", TOTAL_MIB * MIB / 2, 2);
    project.ballast("younger", TOTAL_MIB * MIB / 2, 1);
    project.state.prune_snapshots();
    let names: Vec<_> = project.stored("contents").iter().map(|path| path.file_name().unwrap().to_owned()).collect();
    assert_eq!(names, [digest("mine").as_str(), "younger"]);
}

#[test]
fn a_long_session_prunes_as_it_goes() {
    let project = Project::new();
    project.ballast("old", TOTAL_MIB * MIB, 1);
    for less in 0..GROWTH_BYTES / (FILE_MIB * MIB) {
        File::create(project.path("big")).unwrap().set_len(FILE_MIB * MIB - less).unwrap();
        project.journal.before_write(&project.path("big"));
        project.journal.after_write(&project.path("big"));
    }
    let is_pruned = |_| {
        std::thread::sleep(Duration::from_millis(10));
        !project.state.path("snapshots/contents/old").exists()
    };
    assert!((0..3000).any(is_pruned));
}

#[test]
fn format_1_is_written_and_read() {
    let pinned = |text: &str, project: &Project| text.replace("/project", project.root.to_str().unwrap());
    let journal = include_str!("../../../fixtures/snapshots/journal-1.jsonl");
    let project = Project::new();
    set_permission_bits(&project.path("a"), 0o644).unwrap();
    project.agent("a", "edited");
    project.during("d/b", || {
        project.user("d/b", "new");
        set_permission_bits(&project.path("d/b"), 0o644).unwrap();
    });
    let intent = project.killed_restore();
    let id = intent.file_stem().unwrap().to_str().unwrap();
    let stored = pinned(include_str!("../../../fixtures/snapshots/restore-1.json"), &project).replace("ID", id);
    assert_eq!(fs::read_to_string(&intent).unwrap(), stored.trim_end());
    assert_eq!(project.restore("1"), "a=mine");
    project.journal.gap("why");
    let path = project.state.path(format!("snapshots/journals/{}.jsonl", digest("s")));
    assert_eq!(fs::read_to_string(&path).unwrap(), pinned(journal, &project));

    fs::write(&path, journal.replace("1,\"type\":\"after\"", "2,\"type\":\"after\"")).unwrap();
    assert!(project.refusal("1").contains("a newer version"));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    /// The model is a list of who changed what. Every text is new, so no change can be mistaken for another.
    #[test]
    fn a_restore_undoes_exactly_the_agents_writes_or_refuses(
        moves in prop::collection::vec((0..8u8, prop::sample::select(&["a", "b", "c"][..]), any::<prop::sample::Index>()), 1..30),
    ) {
        let project = Project::new();
        let mut files = BTreeMap::from([("a", "mine".to_owned())]);
        let (mut marks, mut changes) = (vec![(0, "1".to_owned())], Vec::new());
        for (time, (kind, name, pick)) in (1..).zip(moves) {
            let text = format!("t{time}");
            match kind {
                0..4 => {
                    let by_agent = kind > 0;
                    if by_agent { project.agent(name, &text) } else { project.user(name, &text) }
                    changes.push((time, by_agent, name, files.insert(name, text)));
                }
                4..6 => {
                    project.journal.mark(&text);
                    marks.push((time, text));
                }
                _ => {
                    let (since, message) = pick.get(&marks);
                    let touched = |name, until| changes.iter().any(|(at, agent, file, _)| *agent && *file == name && at > since && *at < until);
                    let is_blocked = changes.iter().any(|(at, agent, name, _)| !agent && touched(*name, *at));
                    prop_assert_eq!(project.journal.restore(message, None).is_err(), is_blocked);
                    let undone: Vec<_> = changes.extract_if(.., |(at, agent, ..)| !is_blocked && *agent && *at > *since).collect();
                    for (_, _, name, before) in undone.into_iter().rev() {
                        match before {
                            Some(text) => files.insert(name, text),
                            None => files.remove(name),
                        };
                    }
                }
            }
            let expected: Vec<_> = files.iter().map(|(name, text)| format!("{name}={text}")).collect();
            prop_assert_eq!(project.files(), expected.join(" "));
        }
    }
}
