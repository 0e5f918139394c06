//! Checks a bundle with nothing but the bundle.

use std::collections::BTreeMap;
use std::io::BufReader;

use super::attested::CLOCK_SLACK;
use super::census::Taking;
use super::records::Records;
use super::{
    Bundle, CHECKPOINT, CONTENTS, CheckedCensus, Contents, Dated, FORMAT, HEADERS, LateRun,
    MANIFEST, MANIFEST_TITLE, Population, RECORDS, REPORT, RUNS,
};
use crate::chain::{Attesters, Checkpoint, Hash, Lineage, Problem, Problems, merkle};

/// What a bundle holds. It is established only if no problem was found.
pub struct Proven {
    pub checkpoint: Checkpoint,
    pub lineage: Lineage,
    pub contents: Contents,
    pub records: u64,
    pub withheld_fields: u64,
    pub dated: Dated,
    pub late: Vec<LateRun>,
    /// Present if it proves that no run of its period is left out.
    pub census: Option<CheckedCensus>,
}

impl Bundle {
    /// An error is a problem after which nothing more can be checked.
    pub fn verify(
        &mut self,
        trusted: &Attesters,
        problems: &mut Problems,
    ) -> Result<Proven, Problem> {
        let manifest = self.manifest()?;
        self.verify_files(&manifest.text, problems)?;
        let checkpoint: Checkpoint =
            self.text(CHECKPOINT)?.parse().map_err(|cause| Problem::new(CHECKPOINT, cause))?;
        let contents: Contents = serde_json::from_str(&self.text(CONTENTS)?)
            .map_err(|cause| Problem::new(CONTENTS, cause))?;

        let mut records = Records::default();
        self.lines(RECORDS, |line| {
            let entry = serde_json::from_slice(line).map_err(|cause| cause.to_string())?;
            problems.extend(records.add(&entry, line.len() as u64, &checkpoint).err());
            Ok(())
        })?;
        problems.extend(
            records.lineage.check(&checkpoint).err().map(|why| Problem::new(CHECKPOINT, why)),
        );
        if !records.lineage.current().is_some_and(|key| manifest.is_signed_by(key)) {
            problems.add(Problem::new(MANIFEST, "it is not signed by the log's key"));
        }
        if contents.runs.is_empty() {
            problems.add(Problem::new(CONTENTS, "it lists no run"));
        }
        let mut listed = Vec::new();
        for run in &contents.runs {
            match records.check_run(run) {
                Ok(sealed) => listed.extend(sealed.map(|sealed| (run, sealed))),
                Err(problem) => problems.add(problem),
            }
        }
        // Over records that do not hold, the census would only repeat the same fault in other words.
        let population = contents.population.as_ref().filter(|_| problems.is_empty());

        let dated = self.dated(&checkpoint, trusted)?;
        problems.extend(dated.shortfalls(trusted, contents.created));
        let late = listed.iter().filter_map(|(run, it)| dated.if_late(run, it, &records)).collect();

        let signed = dated.own.times().max().unwrap_or_default();
        let as_of = contents.created.max(signed.minus(CLOCK_SLACK));
        let census = match population {
            None | Some(Population { narrowed: true, .. }) => None,
            Some(population @ Population { census: Some(census), omitted: 0, .. }) => {
                let (checkpoint, records, listed) = (&checkpoint, &records, &listed[..]);
                let taking = Taking { population, census, checkpoint, records, listed, as_of };
                let checked = taking.check(&mut BufReader::new(self.file(HEADERS)?));
                let is_bordered =
                    |own| census.is_bordered(population, &dated.bordering, (checkpoint.size, own));
                let borders_attested = dated.own.bordering_times().max().map(is_bordered);
                let checked = checked.map_err(|problem| problems.add(problem)).ok();
                checked.map(|checked| CheckedCensus { borders_attested, ..checked })
            }
            Some(_) => {
                problems.add(Problem::new(CONTENTS, "it claims a whole period, with no proof"));
                None
            }
        };
        let Records { lineage, all, withheld_fields, .. } = records;
        let records = all.len() as u64;
        Ok(Proven { checkpoint, lineage, contents, records, withheld_fields, dated, late, census })
    }

    fn verify_files(&mut self, manifest: &str, problems: &mut Problems) -> Result<(), Problem> {
        let malformed = || Problem::new(MANIFEST, "it is malformed");
        let lines =
            manifest.strip_prefix(&format!("{MANIFEST_TITLE}{FORMAT}\n")).ok_or_else(malformed)?;
        let listed =
            lines.lines().map(|line| line.split_once("  ").map(|(hash, name)| (name, hash)));
        let listed: BTreeMap<&str, &str> = listed.collect::<Option<_>>().ok_or_else(malformed)?;
        for name in self
            .names()?
            .iter()
            .map(String::as_str)
            .chain([RECORDS, RUNS, REPORT, CONTENTS, CHECKPOINT])
        {
            if name != MANIFEST && !listed.contains_key(name) {
                problems.add(Problem::new(name, "the manifest does not list it"));
            }
        }
        for (name, signed) in listed {
            match self.sha256(name) {
                Ok(found) if found == signed => {}
                Ok(_) => {
                    problems.add(Problem::new(name, "altered: its hash is not the manifest's"))
                }
                Err(problem) => problems.add(problem),
            }
        }
        Ok(())
    }
}

impl Proven {
    /// Whether the bundle's checkpoint extends an earlier one. `None` if it has no proof to tell.
    pub fn extends(&self, earlier: &Checkpoint) -> Option<bool> {
        let own = &self.checkpoint;
        if earlier.size == own.size {
            return Some(earlier.root == own.root);
        }
        let extension =
            self.contents.extends.iter().find(|extension| extension.size == earlier.size)?;
        let proof: Vec<Hash> = extension.proof.iter().map(|hash| hash.0).collect();
        Some(merkle::verify_consistency(
            (earlier.size, &earlier.root),
            (own.size, &own.root),
            &proof,
        ))
    }
}
