use std::fs::File;
use std::io::{BufRead as _, BufReader, Read as _};
use std::path::Path;

use anyhow::{Context as _, Result, anyhow, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use foldhash::HashMap;
use profd_common::frame::Ending;
use prost::Message as _;

use super::{ACCOUNTS_PREFIX, Accounts, FORMAT, FORMAT_PREFIX, proto};
use crate::profile::{
    Activity, Binary, Integrity, Label as _, LocationId, Profile, SampleKey, SourceLine, ThreadId,
    Weight,
};
use crate::text::{Name, clean};

/// Unpacked. A recording with a million distinct stacks takes a fifth of it.
const MAX_BYTES: u64 = 1 << 30;
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const NOT_A_RECORDING: &str =
    "it is not a profd recording: give a .pb.gz or .pprof file that profd wrote";

pub fn read(path: &Path) -> Result<Profile> {
    let mut file = BufReader::new(File::open(path)?);
    ensure!(file.fill_buf()?.starts_with(GZIP_MAGIC), NOT_A_RECORDING);
    let mut bytes = Vec::new();
    let unpacked = MultiGzDecoder::new(file).take(MAX_BYTES + 1).read_to_end(&mut bytes);
    let length =
        unpacked.map_err(|error| anyhow!("it is damaged or cut short ({error}): copy it again"))?;
    ensure!(
        length as u64 <= MAX_BYTES,
        "it unpacks to more than {} GiB: record for a shorter time",
        MAX_BYTES >> 30
    );
    let message = proto::Profile::decode(&bytes[..]).map_err(|_| anyhow!(NOT_A_RECORDING))?;

    let comment = |prefix: &str| {
        message
            .comments
            .iter()
            .find_map(|index| message.strings.get(*index as usize)?.strip_prefix(prefix.as_bytes()))
    };
    let format = clean(comment(FORMAT_PREFIX).context(NOT_A_RECORDING)?);
    if *format != FORMAT.to_string() {
        bail!("it has format {format}, and this profd reads format {FORMAT}: use a newer profd");
    }
    let accounts = comment(ACCOUNTS_PREFIX).and_then(|json| serde_json::from_slice(json).ok());
    accounts
        .and_then(|accounts| convert(&message, accounts))
        .context("its parts do not fit together: use the file as profd wrote it")
}

fn convert(message: &proto::Profile, accounts: Accounts<'_>) -> Option<Profile> {
    let strings: Vec<Name> = message.strings.iter().map(clean).collect();
    let mut profile = Profile {
        info: accounts.info.into_owned(),
        threads: accounts.threads.into_owned(),
        ..Profile::default()
    };
    let mut threads = HashMap::default();
    for (index, thread) in profile.threads.iter_mut().enumerate() {
        (thread.process, thread.name) = (clean(&*thread.process), clean(&*thread.name));
        threads.insert(
            (thread.pid, thread.tid, thread.process.clone(), thread.name.clone()),
            ThreadId::from(index),
        );
    }
    let locations = convert_locations(message, &strings, &mut profile)?;
    let is =
        |index: u64, text: &str| strings.get(index as usize).is_some_and(|found| **found == *text);
    let column = |name| message.sample_types.iter().position(|found| is(found.name, name));
    let (count_column, cpu_column) = (column("samples")?, column("cpu")?);

    let mut total = Weight::default();
    for sample in &message.samples {
        let label = |key| {
            let found = sample.labels.iter().find(|label| is(label.key, key));
            found.and_then(|label| strings.get(label.value as usize)).cloned().unwrap_or_default()
        };
        let stack: Option<_> =
            sample.locations.iter().map(|id| locations.get(id).copied()).collect();
        let key = SampleKey {
            thread: *threads.get(&(
                label("pid").parse().ok()?,
                label("tid").parse().ok()?,
                label("process"),
                label("thread"),
            ))?,
            stack: profile.stacks.add(stack?),
            integrity: integrity(&label("stack"), &label("broken_by"))?,
            activity: Activity::from_name(&label("activity"))?,
        };
        let weight = Weight {
            count: *sample.values.get(count_column)?,
            cpu: *sample.values.get(cpu_column)?,
        };
        total += weight;
        profile.add_sample(key, weight);
    }
    // pprof's numbers are signed, so no sum of them overflows later.
    i64::try_from(total.count.max(total.cpu)).is_ok().then_some(profile)
}

fn convert_locations(
    message: &proto::Profile,
    strings: &[Name],
    profile: &mut Profile,
) -> Option<HashMap<u64, LocationId>> {
    let string = |index: u64| strings.get(index as usize).cloned();
    let mappings: HashMap<_, _> =
        message.mappings.iter().map(|mapping| (mapping.id, mapping)).collect();
    let functions: HashMap<_, _> =
        message.functions.iter().map(|function| (function.id, function)).collect();
    let convert = |location: &proto::Location| {
        let binary = match location.mapping {
            0 => None,
            id => Some(Binary {
                path: string(mappings.get(&id)?.file)?,
                build_id: string(mappings.get(&id)?.build_id)?,
            }),
        };
        let line = |line: &proto::Line| {
            let function = functions.get(&line.function)?;
            Some(SourceLine {
                function: string(function.name)?,
                file: string(function.file)?,
                number: line.number as u32,
            })
        };
        let lines: Vec<_> = location.lines.iter().map(line).collect::<Option<_>>()?;
        (!lines.is_empty())
            .then(|| (location.id, profile.add_location(binary, location.address, lines)))
    };
    message.locations.iter().map(convert).collect()
}

fn integrity(name: &str, reason: &str) -> Option<Integrity> {
    // A later release may know more reasons.
    let reason =
        Ending::ALL.into_iter().find(|ending| ending.name() == reason).unwrap_or(Ending::NoRule);
    [Integrity::Complete, Integrity::Cut, Integrity::Broken(reason)]
        .into_iter()
        .find(|integrity| integrity.name() == name)
}
