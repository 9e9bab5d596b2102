//! Follows the links of a chain, and explains each break: missing, repeated or moved.
//!
//! The input is cut into runs of receipts that link in order. An intact chain is one run, and
//! costs 12 bytes a receipt. Links are compared in full; the short hashes only name a fault.

use std::collections::HashMap;
use std::sync::Arc;

use super::report::FindingKind::*;
use super::report::{Findings, Part, Place, Verdict, receipts};
use super::single::{Checked, Signature};
use crate::records::Digest;

/// Finding the fewest moves takes quadratic time, so past this many runs it is not tried.
const MAX_RUNS_TO_SORT: usize = 4000;

struct Run {
    start: usize,
    length: usize,
    link: Option<u64>,
    first_sequence: Option<u64>,
    last_sequence: Option<u64>,
    /// A receipt with a broken signature is a run by itself, since nothing in it can be believed.
    is_forged: bool,
}

#[derive(Default)]
pub(super) struct Links {
    hashes: Vec<u64>,
    numbers: Vec<u32>,
    /// Each part of the input, with the index of its first receipt.
    parts: Vec<(usize, Arc<Part>)>,
    runs: Vec<Run>,
    last_receipt: Option<Digest>,
    last_unsigned: Option<Digest>,
    /// The index and sequence of the first receipt that has one.
    first_numbered: Option<(usize, u64)>,
}

impl Links {
    pub fn add_unsigned(&mut self, hash: Digest) {
        self.last_unsigned = Some(hash);
    }

    /// Returns whether the receipt links to the one before it.
    pub fn add(&mut self, place: &Place, receipt: &Checked) -> bool {
        let index = self.hashes.len();
        if self.parts.last().is_none_or(|(_, part)| !Arc::ptr_eq(part, &place.part)) {
            self.parts.push((index, place.part.clone()));
        }
        self.hashes.push(receipt.hash.short());
        self.numbers.push(place.number as u32);
        let previous = self.last_receipt.replace(receipt.hash);
        let follows = receipt.link.is_some() && receipt.link == previous;
        let follows_unsigned =
            self.last_unsigned.take().is_some_and(|line| receipt.link == Some(line));

        let is_forged = receipt.signature == Signature::Broken;
        let sequence = receipt.sequence.filter(|_| !is_forged);
        self.first_numbered = self.first_numbered.or(sequence.map(|sequence| (index, sequence)));
        match self.runs.last_mut() {
            Some(run) if (follows || follows_unsigned) && !run.is_forged => {
                run.length += 1;
                run.last_sequence = sequence.or(run.last_sequence.map(|last| last + 1));
            }
            _ => self.runs.push(Run {
                start: index,
                length: 1,
                link: receipt.link.map(Digest::short),
                first_sequence: sequence,
                last_sequence: sequence,
                is_forged,
            }),
        }
        follows
    }

    pub fn len(&self) -> u64 {
        self.hashes.len() as u64
    }

    /// Whether any receipt is one of ours.
    pub fn is_numbered(&self) -> bool {
        self.first_numbered.is_some()
    }

    /// The place in the chain of the last receipt read.
    pub fn last_place(&self) -> u64 {
        let forged_at_end = self.runs.iter().rev().take_while(|run| run.is_forged).count() as u64;
        let last = self.runs.iter().filter_map(|run| run.last_sequence).max();
        last.map_or(self.len(), |last| last + forged_at_end)
    }

    /// `is_whole` says that the input should hold its chain from the first receipt on.
    pub fn explain(&self, is_whole: bool, findings: &mut Findings) {
        Explainer::new(self, is_whole, findings).run();
        // Receipts from before protect-mcp had links can vanish without breaking one.
        if let Some((index, sequence)) = self.first_numbered
            && is_whole
            && findings.verdict() != Verdict::Invalid
            && sequence != index as u64 + 1
        {
            let kind = if sequence > index as u64 { Missing } else { Forked };
            let message = format!("receipt {sequence} has {index} receipts before it");
            findings.add(kind, Some(&self.place(index)), message);
        }
    }

    fn place(&self, index: usize) -> Place {
        let part = self.parts.partition_point(|(start, _)| *start <= index) - 1;
        Place { part: self.parts[part].1.clone(), number: self.numbers[index].into() }
    }
}

struct Explainer<'a> {
    links: &'a Links,
    is_whole: bool,
    findings: &'a mut Findings,
    /// Every short hash with its index, sorted. Empty for an intact chain.
    by_hash: Vec<(u64, usize)>,
    /// For each receipt, whether it is forged or has a twin, and so is already reported.
    is_reported: Vec<bool>,
}

impl<'a> Explainer<'a> {
    fn new(links: &'a Links, is_whole: bool, findings: &'a mut Findings) -> Self {
        let mut by_hash = Vec::new();
        if links.runs.len() > 1 {
            by_hash.extend(links.hashes.iter().copied().zip(0..));
            by_hash.sort_unstable();
        }
        let mut is_reported = vec![false; links.hashes.len()];
        for run in links.runs.iter().filter(|run| run.is_forged) {
            is_reported[run.start] = true;
        }
        Self { links, is_whole, findings, by_hash, is_reported }
    }

    fn run(mut self) {
        self.repeats();
        let runs = &self.links.runs;
        let (mut restarts, mut orphans, mut children) = (Vec::new(), Vec::new(), Vec::new());
        for (number, run) in runs.iter().enumerate().filter(|(_, run)| !self.is_reported[run.start])
        {
            match run.link.map(|link| self.find(link)) {
                None => restarts.extend((run.start > 0).then_some(number)),
                Some(None) => orphans.push(number),
                Some(Some(parent)) => children.push((number, parent)),
            }
        }
        let is_reordered = self.order(&children);
        self.gaps(&orphans);
        restarts.retain(|&number| !is_reordered[number]);
        self.restarts(&restarts);
    }

    fn find(&self, hash: u64) -> Option<usize> {
        let first = self.by_hash.partition_point(|&(other, _)| other < hash);
        self.by_hash.get(first).filter(|found| found.0 == hash).map(|found| found.1)
    }

    fn run_at(&self, index: usize) -> usize {
        self.links.runs.partition_point(|run| run.start <= index) - 1
    }

    /// Names `length` receipts from `index` on, which are in one run.
    fn name(&self, index: usize, length: usize) -> String {
        let run = &self.links.runs[self.run_at(index)];
        let from_end = (run.start + run.length - 1 - index) as u64;
        match run.last_sequence.and_then(|last| last.checked_sub(from_end)) {
            Some(first) => receipts(first, first + length as u64 - 1),
            None if length == 1 => "the receipt".into(),
            None => format!("{length} receipts"),
        }
    }

    fn repeats(&mut self) {
        let mut copies = Vec::new();
        for twins in self.by_hash.chunk_by(|a, b| a.0 == b.0).filter(|twins| twins.len() > 1) {
            twins.iter().for_each(|&(_, index)| self.is_reported[index] = true);
            copies.extend(twins[1..].iter().map(|&(_, index)| (index, twins[0].1)));
        }
        copies.sort_unstable();
        for (copy, original) in copies {
            let (name, original) = (self.name(copy, 1), self.links.place(original));
            let message = format!("{name} is repeated: it is also at {original}");
            self.findings.add(Repeated, Some(&self.links.place(copy)), message);
        }
    }

    /// Reports the runs whose parent is present but not just before them. Returns, for each run,
    /// whether a reported move accounts for its place.
    fn order(&mut self, children: &[(usize, usize)]) -> Vec<bool> {
        let runs = &self.links.runs;
        let mut successors = HashMap::new();
        let mut has_parent = vec![false; runs.len()];
        for &(child, parent) in children {
            let parent_run = self.run_at(parent);
            if parent + 1 == runs[parent_run].start + runs[parent_run].length {
                has_parent[child] = *successors.entry(parent_run).or_insert(child) == child;
            }
        }
        let parents: HashMap<_, _> = children.iter().copied().collect();
        let mut is_reordered = vec![false; runs.len()];
        for first in (0..runs.len()).filter(|&run| !has_parent[run]) {
            let true_order: Vec<_> =
                std::iter::successors(Some(first), |run| successors.get(run).copied()).collect();
            let moved = fewest_moves(&true_order, |run| runs[run].length);
            true_order.iter().for_each(|&run| is_reordered[run] = !moved.is_empty());
            for position in moved {
                let run = &runs[true_order[position]];
                let belongs = match parents.get(&true_order[position]) {
                    Some(&parent) => format!("after {}", self.links.place(parent)),
                    None => format!("before {}", self.links.place(runs[true_order[1]].start)),
                };
                let name = self.name(run.start, run.length);
                let message = format!("{name} moved: the right place is {belongs}");
                self.findings.add(Moved, Some(&self.links.place(run.start)), message);
            }
        }
        for &(child, parent) in children.iter().filter(|(child, _)| !is_reordered[*child]) {
            let start = runs[child].start;
            let is_next =
                parent < start && (parent + 1..start).all(|index| self.is_reported[index]);
            if !is_next && self.links.hashes.get(start.wrapping_sub(1)) != runs[child].link.as_ref()
            {
                let message = format!(
                    "{} links to {}, not to the one before it: the chain forks, or was reordered",
                    self.name(start, 1),
                    self.links.place(parent),
                );
                self.findings.add(Forked, Some(&self.links.place(start)), message);
            }
        }
        is_reordered
    }

    /// Reports the runs whose parent is absent.
    fn gaps(&mut self, orphans: &[usize]) {
        let runs = &self.links.runs;
        let mut ends: Vec<_> = runs.iter().filter_map(|run| run.last_sequence).collect();
        ends.sort_unstable();
        for &number in orphans {
            let run = &runs[number];
            let place = self.links.place(run.start);
            if run.start == 0 && !(self.is_whole && run.first_sequence.is_some()) {
                let message = format!("{} follows one that is not in the input", self.name(0, 1));
                self.findings.add(Note, Some(&place), message);
                continue;
            }
            // A changed receipt has a new hash, so the next one's link fails as well.
            let changed =
                runs[..number].iter().rev().take_while(|run| run.is_forged).count() as u64;
            let gap = run.first_sequence.map(|sequence| {
                let below = ends[..ends.partition_point(|&end| end < sequence)].last().copied();
                let unnumbered = self.links.first_numbered.map_or(0, |(index, _)| index as u64);
                let below = below.unwrap_or(unnumbered.saturating_sub(changed));
                (below + 1, sequence.saturating_sub(1 + changed))
            });
            let message = match gap.filter(|(first, last)| first <= last) {
                Some((first, last)) => format!("{} missing before this one", receipts(first, last)),
                None if changed > 0 => continue,
                None => "the receipt that this one links to is missing".into(),
            };
            self.findings.add(Missing, Some(&place), message);
        }
    }

    /// Reports the runs that start with no link, after the first line.
    fn restarts(&mut self, restarts: &[usize]) {
        let ours_start =
            self.links.first_numbered.map(|(index, _)| index).filter(|_| self.is_whole);
        let starts = restarts.iter().map(|&number| self.links.runs[number].start);
        let (faults, harmless): (Vec<_>, Vec<_>) =
            starts.partition(|&start| ours_start.is_some_and(|ours| start >= ours));
        for start in faults {
            let message = "another chain starts here, where there should be only one";
            self.findings.add(Forked, Some(&self.links.place(start)), message);
        }
        if let Some(&first) = harmless.first() {
            let message = format!(
                "a new chain starts with no link ({} in all); a removal at such a place cannot show",
                harmless.len()
            );
            self.findings.add(Note, Some(&self.links.place(first)), message);
        }
    }
}

/// The positions in `order` to take out so that the rest rises, with the least total weight.
fn fewest_moves(order: &[usize], weight: impl Fn(usize) -> usize) -> Vec<usize> {
    if order.is_sorted() || order.len() > MAX_RUNS_TO_SORT {
        return Vec::new();
    }
    // For each position: the heaviest rising sequence that ends there, and the position before.
    let mut best: Vec<(usize, Option<usize>)> = Vec::new();
    for (position, &run) in order.iter().enumerate() {
        let before =
            (0..position).filter(|&other| order[other] < run).max_by_key(|&other| best[other].0);
        best.push((before.map_or(0, |before| best[before].0) + weight(run), before));
    }
    let mut stays = vec![false; order.len()];
    let last = (0..order.len()).max_by_key(|&position| best[position].0);
    std::iter::successors(last, |&position| best[position].1).for_each(|kept| stays[kept] = true);
    (0..order.len()).filter(|&position| !stays[position]).collect()
}
