//! The folder, programs and settings that all courses share.

use std::env;
use std::fs::{self, File};
use std::io::{BufWriter, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::{Arguments, Result};

pub struct Track {
    folder: TempDir,
    /// Where our release binaries are.
    binaries: PathBuf,
    /// What to race in place of the `polite` of this tree.
    polite: Option<PathBuf>,
    /// Another `polite`, to race beside each of ours.
    against: Option<PathBuf>,
    pub rounds: usize,
    scale: f64,
    only: Vec<String>,
}

#[derive(Clone)]
pub struct Racer {
    pub name: String,
    is_polite: bool,
    /// The words before the program, and those after it. Both are split at spaces.
    wrapper: String,
    program: PathBuf,
    arguments: String,
}

impl Racer {
    /// Has it started by another command.
    pub fn under(self, wrapper: &str) -> Self {
        Self { wrapper: wrapper.to_owned(), ..self }
    }

    /// Keeps the other `polite` from doing the same work.
    pub fn without_rival(self) -> Self {
        Self { is_polite: false, ..self }
    }
}

impl Track {
    pub fn new(Arguments { rounds, scale, only, polite, against, .. }: Arguments) -> Result<Self> {
        let binaries =
            env::current_exe()?.ancestors().nth(2).ok_or("no target folder")?.join("release");
        let polite = polite.map(fs::canonicalize).transpose()?;
        let against = against.map(fs::canonicalize).transpose()?;
        Ok(Self {
            folder: TempDir::new()?,
            binaries,
            polite,
            against,
            rounds: rounds.get(),
            scale,
            only,
        })
    }

    /// Builds one binary by itself, so that no other's dependencies add features to its own.
    pub fn build(&self, package: &str, binary: &str) -> Result<PathBuf> {
        let mut cargo = Command::new(env!("CARGO"));
        cargo.current_dir(env!("CARGO_MANIFEST_DIR")).args([
            "build",
            "-q",
            "--release",
            "--bin",
            binary,
        ]);
        if !cargo.args(package.split(' ')).status()?.success() {
            return Err(format!("{binary} does not build").into());
        }
        Ok(self.binaries.join(binary))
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

    pub fn polite(&self, name: &str, arguments: &str) -> Result<Option<Racer>> {
        let build = || self.build("-p politeness-mio", "polite");
        let arguments = format!("{arguments} -q -A racer --cacert ca.pem");
        let racer = self.racer(name, &arguments, || self.polite.clone().map_or_else(build, Ok))?;
        Ok(racer.map(|racer| Racer { is_polite: true, ..racer }))
    }

    /// The other `polite`, with the same work as `racer`.
    pub fn rival(&self, racer: &Racer) -> Option<Racer> {
        let program = self.against.clone().filter(|_| racer.is_polite)?;
        Some(Racer { name: format!("{}, the other", racer.name), program, ..racer.clone() })
    }

    pub fn client(&self, method: &str) -> Result<Option<Racer>> {
        let (name, arguments) = (format!("Client::{method}"), format!("{method} urls.txt ca.pem"));
        self.racer(&name, &arguments, || self.build("-p politeness-benches", "client-racer"))
    }

    /// The racer on reqwest, built with the feature `reqwest` or `tuned`.
    pub fn reqwest(&self, feature: &str, arguments: &str) -> Result<Option<Racer>> {
        let name = if feature == "tuned" { "reqwest, tuned" } else { "reqwest on tokio" };
        self.racer(name, arguments, || {
            let package = format!("-p politeness-others --features {feature}");
            fs::copy(self.build(&package, "reqwest-racer")?, self.path(feature))?;
            Ok(self.path(feature))
        })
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
        self.racer(&format!("{program} {version}"), arguments, || Ok(path)).ok()?
    }

    pub fn racer(
        &self,
        name: &str,
        arguments: &str,
        program: impl FnOnce() -> Result<PathBuf>,
    ) -> Result<Option<Racer>> {
        if !self.only.is_empty() && !self.only.iter().any(|part| name.contains(part)) {
            return Ok(None);
        }
        let (name, arguments) = (name.to_owned(), arguments.to_owned());
        Ok(Some(Racer {
            name,
            is_polite: false,
            wrapper: String::new(),
            program: program()?,
            arguments,
        }))
    }

    /// The command for one run, after the words of `way_in`. `run` is its home, and is emptied first.
    pub fn command(&self, way_in: &str, racer: &Racer) -> Result<Command> {
        let home = self.path("run");
        if home.exists() {
            fs::remove_dir_all(&home)?;
        }
        fs::create_dir(&home)?;
        // What earlier runs have left to write must not count against this one.
        Command::new("sync").arg("--file-system").arg(&home).status()?;
        let mut command = pinned(1);
        command.args([way_in, &racer.wrapper].into_iter().flat_map(str::split_whitespace));
        command.arg(&racer.program);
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

/// The start of a command that runs on one core.
pub fn pinned(core: u8) -> Command {
    let mut command = Command::new("taskset");
    command.arg("-c").arg(core.to_string());
    command
}
