//! The folder, programs and settings that all courses share.

use std::env;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::Result;

pub struct Track {
    folder: TempDir,
    /// Where our release binaries are.
    binaries: PathBuf,
    pub rounds: usize,
    scale: f64,
    only: Vec<String>,
}

/// A program and its arguments, which are split at spaces.
pub struct Racer {
    pub name: String,
    program: PathBuf,
    arguments: String,
}

impl Track {
    pub fn build(rounds: usize, scale: f64, only: Vec<String>) -> Result<Self> {
        // Apart, so that the racers' dependencies add no features to the binary's.
        for package in [
            "-p politeness-mio --bin polite",
            "-p politeness-benches --features reqwest --bin client-racer --bin reqwest-racer",
        ] {
            let mut cargo = Command::new(env!("CARGO"));
            cargo
                .current_dir(env!("CARGO_MANIFEST_DIR"))
                .args(["build", "--release"])
                .args(package.split(' '));
            cargo.status()?.success().then_some(()).ok_or("the racers do not build")?;
        }
        let binaries =
            env::current_exe()?.ancestors().nth(2).ok_or("no target folder")?.join("release");
        Ok(Self { folder: TempDir::new()?, binaries, rounds, scale, only })
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.scale) as usize).max(1)
    }

    /// Writes `urls` as the list `urls.txt`, and as `curl.txt` in curl's own form.
    pub fn write_list(&self, urls: impl Iterator<Item = String>) -> Result<()> {
        let (mut plain, mut curl) =
            (File::create(self.path("urls.txt"))?, File::create(self.path("curl.txt"))?);
        let (mut plain, mut curl) = (BufWriter::new(&mut plain), BufWriter::new(&mut curl));
        for url in urls {
            writeln!(plain, "{url}")?;
            writeln!(curl, "url = {url}")?;
        }
        Ok(plain.flush().and(curl.flush())?)
    }

    /// One of the binaries built here.
    pub fn built(&self, name: &str, binary: &str, arguments: &str) -> Option<Racer> {
        self.racer(name, self.binaries.join(binary), arguments)
    }

    pub fn polite(&self, name: &str, arguments: &str) -> Option<Racer> {
        self.built(name, "polite", &format!("{arguments} -q -A racer --cacert ca.pem"))
    }

    /// A peer, named with its version, if it is installed.
    pub fn peer(&self, program: &str, arguments: &str) -> Option<Racer> {
        let Some(path) = installed(program) else {
            eprintln!("{program} is not installed, so it does not race");
            return None;
        };
        let ask = if program == "scrapy" { "version" } else { "--version" };
        let said = String::from_utf8(Command::new(&path).arg(ask).output().ok()?.stdout).ok()?;
        let version =
            said.split([' ', '/', '\n']).find(|word| word.contains('.')).unwrap_or_default();
        self.racer(&format!("{program} {version}"), path, arguments)
    }

    fn racer(&self, name: &str, program: PathBuf, arguments: &str) -> Option<Racer> {
        let chosen = self.only.is_empty() || self.only.iter().any(|part| name.contains(part));
        chosen.then(|| Racer { name: name.to_owned(), program, arguments: arguments.to_owned() })
    }

    /// The command for one run. `run` is its home, and is emptied first.
    pub fn command(&self, racer: &Racer) -> Result<Command> {
        let home = self.path("run");
        if home.exists() {
            fs::remove_dir_all(&home)?;
        }
        fs::create_dir(&home)?;
        let mut command = pinned(1, &racer.program);
        command.args(racer.arguments.split(' ')).current_dir(self.folder.path());
        command.env_clear().env("HOME", home).envs(env::var_os("PATH").map(|path| ("PATH", path)));
        command.stdin(Stdio::null()).stdout(Stdio::null());
        Ok(command)
    }
}

pub fn installed(program: &str) -> Option<PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path)
        .chain(["/usr/sbin".into()])
        .map(|folder| folder.join(program))
        .find(|file| file.is_file())
}

pub fn pinned(core: u8, program: &Path) -> Command {
    let mut command = Command::new("taskset");
    command.arg("-c").arg(core.to_string()).arg(program);
    command
}
