//! Where pip puts NVIDIA's libraries, and how to ask it for them.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

/// In site-packages: nvCOMP from 5.1, nvCOMP before that, NVRTC 13 and NVRTC 12.
const WHEEL_FOLDERS: [&str; 4] =
    ["nvidia/libnvcomp/lib64", "nvidia/nvcomp", "nvidia/cu13/lib", "nvidia/cuda_nvrtc/lib"];

/// The packages of the `gpu` extra in `pyproject.toml`. Every supported driver runs CUDA 12.
const PACKAGES: &str = "'nvidia-libnvcomp-cu12>=5.1,<7' 'nvidia-cuda-nvrtc-cu12==12.*'";

/// The folders of the environment that this program was installed into.
pub(crate) fn beside_this_program() -> Vec<PathBuf> {
    install_prefix().iter().flat_map(|prefix| site_packages(prefix)).flat_map(in_site).collect()
}

/// The folders of the user's other environments.
pub(crate) fn elsewhere() -> impl Iterator<Item = PathBuf> {
    let named = ["VIRTUAL_ENV", "PYTHONUSERBASE"].into_iter().filter_map(env::var_os);
    let programs = env::var_os("PATH").unwrap_or_default();
    let on_path = env::split_paths(&programs)
        .filter(|bin| bin.is_absolute() && bin.join("python3").exists())
        .filter_map(|bin| Some(bin.parent()?.to_owned()));
    let prefixes: Vec<_> = (named.map(PathBuf::from).chain(on_path))
        .chain(dirs::home_dir().map(|home| home.join(".local")))
        .chain([PathBuf::from("/usr/local")])
        .collect();
    (prefixes.into_iter().flat_map(|prefix| site_packages(&prefix)))
        .chain(std::iter::once_with(ask_python).flatten())
        .flat_map(in_site)
}

/// The pip command that installs the libraries: for a program from a wheel, its `gpu` extra in its
/// own environment.
pub(crate) fn install_command() -> String {
    let Some(prefix) = install_prefix().filter(|prefix| has_our_wheel(prefix)) else {
        return format!("pip install {PACKAGES}");
    };
    let has = |name| prefix.join(name).exists();
    let pip = if has("pipx_metadata.json") {
        "pipx runpip tilery".into()
    } else if has("bin/pip") {
        quoted(&prefix.join("bin/pip"))
    } else if has("pyvenv.cfg") {
        format!("pip --python {}", quoted(&prefix))
    } else {
        "pip".into()
    };
    format!("{pip} install 'tilery[gpu]'")
}

/// The parent of this program's `bin` folder, after links are followed.
fn install_prefix() -> Option<PathBuf> {
    Some(env::current_exe().ok()?.parent()?.parent()?.to_owned())
}

fn has_our_wheel(prefix: &Path) -> bool {
    let record = concat!("tilery-", env!("CARGO_PKG_VERSION"), ".dist-info");
    site_packages(prefix).iter().any(|site| site.join(record).is_dir())
}

fn site_packages(prefix: &Path) -> Vec<PathBuf> {
    let entries = ["lib", "lib64"].into_iter().flat_map(|lib| prefix.join(lib).read_dir());
    (entries.flatten().flatten())
        .filter(|entry| entry.file_name().to_string_lossy().starts_with("python3"))
        .flat_map(|entry| ["site-packages", "dist-packages"].map(|name| entry.path().join(name)))
        // `pip install --target` puts packages right beside `bin`.
        .chain([prefix.to_owned()])
        .collect()
}

/// Asks `python3` for its site-packages: the last resort, for a `python3` that is a script, as
/// pyenv's is.
fn ask_python() -> Vec<PathBuf> {
    let program = r"import site; print(*site.getsitepackages(), sep='\n')";
    let printed = Command::new("python3").args(["-I", "-c", program]).output();
    let printed = printed.map(|done| done.stdout).unwrap_or_default();
    let sites = String::from_utf8_lossy(&printed);
    sites.lines().map(PathBuf::from).filter(|site| site.is_absolute()).collect()
}

#[expect(clippy::needless_pass_by_value, reason = "it maps owned paths")]
fn in_site(site: PathBuf) -> [PathBuf; WHEEL_FOLDERS.len()] {
    WHEEL_FOLDERS.map(|folder| site.join(folder))
}

/// A path, quoted for a shell if needed.
fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|character| character.is_alphanumeric() || "/._-".contains(character)) {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}
