//! Where a job's bodies are. A run skips what is done, so it must not promise those bodies elsewhere.
//!
//! The job notes the outputs of its latest run, and a run with the same ones goes on at once. Any
//! other reads the records, and looks for each body where it would have put it.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::io::{self, Write};
use std::path::{self, Component, Path, PathBuf};
use std::sync::Arc;

use foldhash::HashSet;
use http::Method;
use politeness::{Request, lacks_secret};
use politeness_stores::download::name_for;
use politeness_stores::job::redis::RedisJob;
use politeness_stores::job::{Job, JobError, Snapshot};
use politeness_stores::warc;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use url::{Position, Url};

use crate::Error;
use crate::options::JobPlace;

/// A job that this process works on.
pub enum OpenJob {
    Folder(Arc<Job>, PathBuf),
    /// `is_alone` is whether it found no other worker alive when it joined.
    Redis {
        job: RedisJob,
        is_alone: bool,
    },
}

/// Writes every record of a job as it is kept. The inner error is that of `out`.
fn export(place: &JobPlace, out: &mut impl Write) -> Result<io::Result<()>, JobError> {
    match place {
        JobPlace::Folder(folder) => Snapshot::open(folder)?.export(out),
        JobPlace::Redis(job) => job.export(out),
    }
}

/// Where a run puts bodies.
#[derive(PartialEq, Eq, Serialize, Deserialize)]
struct Outputs {
    folder: Option<String>,
    archive: Option<String>,
    records: bool,
}

impl Outputs {
    /// Workers on other machines have other working folders, so a shared job's paths stay relative.
    fn of(folder: Option<&Path>, archive: Option<&Path>, no_body: bool, is_shared: bool) -> Self {
        let name = |path: &Path| {
            let path = if is_shared { tidy(path) } else { whole(path) };
            path.to_string_lossy().into_owned()
        };
        let (folder, archive) = (folder.map(name), archive.map(name));
        let records = folder.is_none() && archive.is_none() && !no_body;
        Self { folder, archive, records }
    }

    /// Whether these have each kind of output that `other` has.
    fn have_kinds_of(&self, other: &Self) -> bool {
        let kinds = |it: &Self| [it.folder.is_some(), it.archive.is_some(), it.records];
        kinds(self).into_iter().zip(kinds(other)).all(|(has, wanted)| has || !wanted)
    }
}

fn tidy(path: &Path) -> PathBuf {
    path.components().filter(|part| *part != Component::CurDir).collect()
}

fn whole(path: &Path) -> PathBuf {
    tidy(&path::absolute(Path::new(".").join(path)).unwrap_or_else(|_| path.to_owned()))
}

impl OpenJob {
    /// Refuses a run that would put bodies where those of the done requests are not, unless they may
    /// be `mixed`.
    pub fn check(
        &self,
        folder: Option<&Path>,
        archive: Option<&Path>,
        no_body: bool,
        mixed: bool,
    ) -> io::Result<()> {
        let (noted, company, place) = match self {
            Self::Folder(job, path) => {
                (Vec::from_iter(job.outputs()?), Company::None, JobPlace::Folder(path.clone()))
            }
            Self::Redis { job, is_alone } => {
                let company = if *is_alone { Company::Past } else { Company::Present };
                (job.outputs()?, company, JobPlace::Redis(job.clone().into()))
            }
        };
        let earlier = noted.iter().filter_map(|note| serde_json::from_str(note).ok());
        let earlier: Vec<Outputs> = earlier.collect();
        let wanted = Outputs::of(folder, archive, no_body, company != Company::None);
        let is_known =
            earlier.contains(&wanted) || company == Company::Present && !earlier.is_empty();
        let goes_on = is_known && earlier.iter().all(|outputs| outputs.have_kinds_of(&wanted));
        if !goes_on && !mixed {
            let had_folder = earlier.iter().any(|outputs| outputs.folder.is_some());
            for output in Output::all(folder, archive, wanted.records, had_folder)? {
                let mut search = Search { output, count: Count::default() };
                export(&place, &mut search)??;
                search.verdict(company)?;
            }
        }
        let note = serde_json::to_string(&wanted)?;
        let replaces = !goes_on && company == Company::Past;
        match self {
            Self::Folder(..) if goes_on => {}
            Self::Folder(job, _) => job.set_outputs(&note)?,
            Self::Redis { job, .. } => {
                job.note_outputs(&note, if replaces { &noted } else { &[] })?
            }
        }
        Ok(())
    }
}

/// The other workers on a job, each of which has its own part of the bodies.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Company {
    None,
    Past,
    Present,
}

/// What a record tells of its body.
#[derive(Deserialize)]
struct Record<'a> {
    ok: bool,
    status: Option<u16>,
    #[serde(borrow)]
    url: Cow<'a, str>,
    final_url: Option<Url>,
    #[serde(default)]
    has_extras: bool,
    #[serde(default)]
    bytes: u64,
    path: Option<PathBuf>,
    warc_record_id: Option<String>,
    body: Option<IgnoredAny>,
    body_base64: Option<IgnoredAny>,
}

impl Record<'_> {
    fn has_body(&self) -> bool {
        self.body.is_some() || self.body_base64.is_some()
    }

    /// The part of its path that was made from its URL, unless its line named the path.
    fn made_name(&self) -> Option<&Path> {
        let url = politeness::parse_url(&crate::list::with_scheme(self.url.trim())).ok()?;
        let name = name_for(&Request::new(Method::GET, url));
        let path = self.path.as_deref()?;
        let site =
            path.ancestors().skip(1).find(|folder| folder.file_name() == name.iter().next())?;
        path.strip_prefix(site.parent()?).ok()
    }
}

/// One place for bodies.
enum Output<'a> {
    /// `had_folder` is whether the job has noted one, which is then not this.
    Folder {
        folder: &'a Path,
        had_folder: bool,
    },
    /// With the hashes of its captures' ids and URLs.
    Archive {
        path: &'a Path,
        captures: HashSet<u64>,
    },
    Records {
        had_folder: bool,
    },
}

enum Found {
    Here,
    /// In another output of the same kind, for all that the record says.
    Elsewhere,
    Nowhere,
}

impl<'a> Output<'a> {
    fn all(
        folder: Option<&'a Path>,
        archive: Option<&'a Path>,
        records: bool,
        had_folder: bool,
    ) -> Result<Vec<Self>, Error> {
        let mut all = Vec::from_iter(records.then_some(Self::Records { had_folder }));
        all.extend(folder.map(|folder| Self::Folder { folder, had_folder }));
        if let Some(path) = archive {
            let mut captures = HashSet::default();
            let read = warc::captures(path, |warc::Capture { id, url }| {
                // Which values are secret may have changed since it was written.
                let url = if lacks_secret(url) { without_values(url) } else { url };
                captures.extend([id, url].map(|text| captures.hasher().hash_one(text)));
            });
            read.map_err(|error| Error::unusable("--warc", path, error))?;
            all.push(Self::Archive { path, captures });
        }
        Ok(all)
    }

    fn find(&self, record: &Record<'_>) -> Found {
        let is_here = match (self, &record.path) {
            (Self::Records { .. }, _) if record.has_body() => true,
            (Self::Records { had_folder }, Some(_)) => {
                let has_own_path = record.has_extras && record.made_name().is_none();
                return if has_own_path && !had_folder { Found::Here } else { Found::Nowhere };
            }
            (Self::Records { .. } | Self::Folder { .. }, None) => return Found::Nowhere,
            (Self::Folder { folder, had_folder }, Some(path)) => {
                // Files that the user has taken out of their folder are not ours to miss.
                let was_saved_here =
                    |name: &Path| !had_folder && whole(&folder.join(name)) == whole(path);
                let is_here = |name: &Path| {
                    let has_length = |file: std::fs::Metadata| file.len() == record.bytes;
                    was_saved_here(name) || folder.join(name).metadata().is_ok_and(has_length)
                };
                let mut endings =
                    path.ancestors().skip(1).filter_map(|it| path.strip_prefix(it).ok());
                record.made_name().map_or_else(|| endings.any(is_here), is_here)
            }
            (Self::Archive { .. }, _) if record.has_body() => return Found::Nowhere,
            (Self::Archive { captures, .. }, _) => {
                let has = |text: &str| captures.contains(&captures.hasher().hash_one(text));
                match (&record.warc_record_id, &record.final_url) {
                    (Some(id), _) => has(id),
                    (None, Some(url)) => {
                        let url = &url[..Position::AfterQuery];
                        has(url) || has(without_values(url))
                    }
                    (None, None) => false,
                }
            }
        };
        if is_here { Found::Here } else { Found::Elsewhere }
    }
}

/// A URL up to the `=` of its first parameter.
fn without_values(url: &str) -> &str {
    url.split_inclusive('=').next().unwrap_or(url)
}

/// Takes a job's records, and counts where their bodies are.
struct Search<'a> {
    output: Output<'a>,
    count: Count,
}

#[derive(Default)]
struct Count {
    here: u64,
    elsewhere: u64,
    nowhere: u64,
}

impl Write for Search<'_> {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        // A crawl saves no body of a redirect or a 304.
        if let Ok(record) = serde_json::from_slice::<Record<'_>>(line)
            && record.ok
            && record.status.is_some_and(|status| !(300..400).contains(&status))
        {
            *match self.output.find(&record) {
                Found::Here => &mut self.count.here,
                Found::Elsewhere => &mut self.count.elsewhere,
                Found::Nowhere => &mut self.count.nowhere,
            } += 1;
        }
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Search<'_> {
    fn verdict(&self, company: Company) -> Result<(), Error> {
        let Count { here, elsewhere, nowhere } = self.count;
        let others_have_them = company == Company::Present || company == Company::Past && here > 0;
        let missing = nowhere + if others_have_them { 0 } else { elsewhere };
        if missing == 0 {
            return Ok(());
        }
        let output = match self.output {
            Output::Folder { folder, .. } => format!("{} (from --output-dir)", folder.display()),
            Output::Archive { path, .. } => format!("{} (from --warc)", path.display()),
            Output::Records { .. } => "its records".to_owned(),
        };
        Err(Error::Usage(format!(
            "the job does not fetch again what is done, and for {missing} of its done requests \
             the body is not in {output}; to have every body there, name a new --job; to go on \
             as before, give the earlier --output-dir, --warc or --no-body; to put only the rest \
             there, add --mixed-output"
        )))
    }
}
