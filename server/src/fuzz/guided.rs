//! libFuzzer's entry point. `scripts/fuzz` names a folder for the corpus, which is named after a target.

use std::path::PathBuf;
use std::sync::LazyLock;

use super::Target;

static CHOSEN: LazyLock<Target> = LazyLock::new(|| {
    let corpus = PathBuf::from(std::env::var_os("FUZZ_CORPUS").expect("FUZZ_CORPUS is set"));
    let named = Target::ALL.into_iter().find(|target| corpus.ends_with(target.name));
    let target = named.expect("a folder with a target's name");
    for (index, seed) in (target.seeds)().iter().enumerate() {
        std::fs::write(corpus.join(format!("seed-{index}")), seed).expect("a writable corpus");
    }
    target
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |input: &[u8]| {
    (CHOSEN.run)(input);
});
