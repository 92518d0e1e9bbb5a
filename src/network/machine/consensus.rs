//! The observers' votes (N-6), and what is done about an observer that splits them or says nothing.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Network;
use crate::network::{
    AgentId, Assessment, Baseline, Case, EventKind, Lean, Leans, ObserverId, Pulse, Scan, Settings,
    Severity, Signal, Timestamp, Vote, two_highest,
};

/// A third observer is recruited at once on a contradiction, and after this many cycles in which
/// the two merely fail to agree.
const STALEMATE_CYCLES: u32 = 5;
/// An observer is replaced when it is outvoted on one agent this many cycles running.
const DISSENT_CYCLES: u32 = 5;
/// An honest observer can miss a faint change, but not one that has set off this many alarms.
const PLAIN_ALARMS: u32 = 5;
/// It is also replaced when a vote has waited this many cycles for it.
const SILENT_CYCLES: u32 = 2;
/// Longer than it takes to notice that a process has gone, and for another to take its seats.
const CLUSTER_PATIENCE: Duration = Duration::from_secs(15);
/// The alert about it stays for this many.
const REPORTED_CYCLES: u32 = 60;

/// The observers in service, by number.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    /// These watch every agent (N-1).
    pub standing: [u32; 2],
    /// This one watches only the agents that the others cannot agree on.
    pub reserve: u32,
}

impl Default for Roster {
    fn default() -> Self {
        Self { standing: [1, 2], reserve: 3 }
    }
}

impl Roster {
    /// The reserve comes last.
    pub fn numbers(self) -> [u32; 3] {
        [self.standing[0], self.standing[1], self.reserve]
    }
}

/// The state of the vote on one agent.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(in crate::network) struct Inquiry {
    pub(in crate::network) recruited: bool,
    /// Whether its observers contradicted each other in their last vote, and whether a third
    /// observer has failed to settle that.
    pub(in crate::network) split: bool,
    pub(in crate::network) deadlocked: bool,
    /// Cycles running without agreement, and the exchanges in those since the third joined.
    stalemate: u32,
    undecided_exchanges: u64,
    /// By place on the roster, the cycles running that it has been outvoted.
    outvoted: [u32; 3],
    #[serde(skip)]
    ballots: Option<Box<Ballots>>,
}

/// The votes of one cycle, until all are in.
#[derive(Clone, Debug)]
struct Ballots {
    /// By place on the roster.
    scans: [Option<Scan>; 3],
    opened_at: Timestamp,
    /// When one observer first voted again with another's vote still missing.
    repeated_at: Option<Timestamp>,
}

impl Ballots {
    /// In a cluster votes come apart, and one that is left over from a change of seats shows nothing.
    fn have_waited(&self, now: Timestamp, cycles: u32, settings: &Settings) -> bool {
        now - self.opened_at >= settings.cycle * cycles
            && (!settings.is_cluster
                || self.repeated_at.is_some_and(|at| now - at >= CLUSTER_PATIENCE))
    }
}

impl Inquiry {
    /// Whether a vote has waited for an observer for longer than it may.
    pub(super) fn is_overdue(&self, now: Timestamp, settings: &Settings) -> bool {
        self.ballots.as_ref().is_some_and(|own| own.have_waited(now, SILENT_CYCLES + 1, settings))
    }

    /// A newcomer does not answer for the observer before it.
    pub(super) fn forgive(&mut self) {
        self.outvoted = [0; 3];
        self.ballots.iter_mut().for_each(|own| own.repeated_at = None);
    }
}

/// A third observer has had time to decide after this many exchanges.
const DEADLOCK_EXCHANGES: u64 = 600;

impl Network {
    /// The observers that are assigned to an agent.
    pub(super) fn observers_of(&self, agent: &AgentId) -> &[ObserverId] {
        let recruited = self.agents.get(agent).is_some_and(|agent| agent.inquiry.recruited);
        &self.seats_of(agent)[..if recruited { 3 } else { 2 }]
    }

    pub(super) fn hear(&mut self, mut batch: Vec<Assessment>) {
        batch.retain(|assessment| !self.retired.agents.contains_key(&assessment.agent));
        // By a key, so that each is moved only once.
        batch.sort_by_cached_key(|own| own.agent.clone());
        let (mut batch, mut heard) = (batch.into_iter().peekable(), Vec::new());
        while let Some(id) = batch.peek().map(|assessment| assessment.agent.clone()) {
            let mut touches_cases = false;
            while let Some(assessment) = batch.next_if(|assessment| assessment.agent == id) {
                touches_cases |= self.hear_one(&id, assessment);
            }
            let has_new_round = self.review_round(&id);
            if touches_cases || has_new_round {
                self.review_cases(&id);
            }
            if has_new_round {
                self.review_replicas(&id);
            }
            heard.push(id);
        }
        // Only now, since a vote on one agent depends on the cases of those that it calls.
        let faults: Vec<_> =
            heard.iter().filter_map(|id| Some((id, self.count_votes(id)?))).collect();
        if let Some((id, (place, fault))) = faults.into_iter().next() {
            self.replace_observer(id, place, &fault);
        }
    }

    /// Whether this observer has a case on the agent, or had one until now.
    fn hear_one(&mut self, id: &AgentId, mut assessment: Assessment) -> bool {
        let (now, place) =
            (self.now, self.seats_of(id).iter().position(|known| *known == assessment.observer));
        let Some(place) = place.filter(|place| *place < 2 || self.observers_of(id).len() > 2)
        else {
            return false;
        };
        let (baseline, operations) =
            (assessment.baseline, std::mem::take(&mut assessment.new_operations));
        let scan = assessment.scan.take().filter(|scan| scan.exchanges > 0);
        let agent = self.agent_mut(id);
        if let Some(scan) = scan {
            let new = || Ballots { scans: [None; 3], opened_at: now, repeated_at: None }.into();
            let ballots = agent.inquiry.ballots.get_or_insert_with(new);
            if ballots.scans[place].replace(scan).is_some() {
                ballots.repeated_at.get_or_insert(now);
            }
        }
        let has_cases = !assessment.cases.is_empty();
        let before = agent.assessments.insert(assessment.observer.clone(), assessment.into());
        if let Some(drift) = agent.drift().filter(|_| scan.is_some() || has_cases) {
            agent.evidence.record(now, drift);
        }
        if let (Baseline::Learned { fingerprint }, None) = (baseline, agent.fingerprint) {
            // Only a re-baselining clears it again (AN-3).
            agent.fingerprint = Some(fingerprint);
            let kind = EventKind::BaselineLearned {
                agent_id: id.clone(),
                behavioral_fingerprint: fingerprint,
            };
            self.emit(vec![id.clone()], format!("{id}: baseline learned"), kind);
        }
        // Every observer notices the same new operation, and one event is enough.
        for operation in operations.into_iter().filter(|_| place == 0) {
            let summary = format!("{id}: new operation \"{operation}\"; learning its baseline");
            self.emit(
                vec![id.clone()],
                summary,
                EventKind::NewOperation { agent_id: id.clone(), operation },
            );
        }
        has_cases || before.is_some_and(|before| !before.cases.is_empty())
    }

    /// Trust moves once every assigned observer has reported and a majority agrees. Gives the
    /// place of an observer that must go, and why.
    fn count_votes(&mut self, id: &AgentId) -> Option<(usize, String)> {
        let has_reserve = !self.seats_of(id)[2].is_vacant();
        let has_pair = !self.seats_of(id)[..2].iter().any(ObserverId::is_vacant);
        let agent = self.agents.get_mut(id)?;
        let assigned = if agent.inquiry.recruited { 3 } else { 2 };
        let ballots = agent.inquiry.ballots.as_ref()?;
        if let Some(silent) = ballots.scans[..assigned].iter().position(Option::is_none) {
            return (has_pair && ballots.have_waited(self.now, SILENT_CYCLES, &self.settings))
                .then(|| (silent, format!("has stopped reporting on {id}")));
        }
        let scans: Vec<Scan> = agent.inquiry.ballots.take()?.scans.into_iter().flatten().collect();
        let votes = |vote| scans.iter().filter(|scan| scan.vote == vote).count();
        let (healthy, drifting) = (votes(Vote::Healthy), votes(Vote::Drifting));
        let verdict = [Vote::Healthy, Vote::Drifting].into_iter().find(|vote| votes(*vote) >= 2);
        let agreed = (scans[0].vote == Vote::Drifting) == (scans[1].vote == Vote::Drifting)
            && !agent.has_lone_case();

        let is_plain =
            agent.cases.iter().any(|case| case.is_lasting_change() && case.alarms >= PLAIN_ALARMS);
        let is_open = agent.cases.iter().any(Case::is_unexplained);
        agent.corroboration.exchange_count += scans[0].exchanges;
        let inquiry = &mut agent.inquiry;
        inquiry.split = healthy > 0 && drifting > 0;
        inquiry.stalemate = if agreed { 0 } else { inquiry.stalemate.saturating_add(1) };
        let undecided = inquiry.recruited && inquiry.split && verdict.is_none();
        inquiry.undecided_exchanges =
            if undecided { inquiry.undecided_exchanges + scans[0].exchanges } else { 0 };
        inquiry.deadlocked = inquiry.undecided_exchanges >= DEADLOCK_EXCHANGES;
        for (cycles, scan) in inquiry.outvoted.iter_mut().zip(&scans) {
            // "Not yet decided" is not dissent.
            let dissents = match (verdict, scan.vote) {
                (Some(Vote::Healthy), Vote::Drifting) => true,
                (Some(Vote::Drifting), Vote::Healthy) => is_plain,
                _ => false,
            };
            *cycles = if dissents { *cycles + 1 } else { 0 };
        }
        let dissenter = inquiry.outvoted.iter().position(|cycles| *cycles >= DISSENT_CYCLES);
        let needs_third = match inquiry.recruited {
            true => !agreed || is_open,
            false => has_reserve && (inquiry.split || inquiry.stalemate >= STALEMATE_CYCLES),
        };
        if needs_third != inquiry.recruited {
            self.set_recruited(id, needs_third);
        }

        let agent = &self.agents[id];
        let counts = !agent.is_severed() && !agent.expects_change();
        let leans = agreed_leans(&scans).filter(|_| counts);
        self.pulses.push(Pulse { agent: id.clone(), exchanges: scans[0].exchanges, leans });
        self.update_trust(id, verdict);
        let claim = if verdict == Some(Vote::Healthy) { "drifting" } else { "healthy" };
        dissenter.map(|place| (place, format!("kept calling {id} {claim} against two others")))
    }

    pub(super) fn set_recruited(&mut self, id: &AgentId, recruited: bool) {
        let observer_id = self.seats_of(id)[2].clone();
        let agent = self.agent_mut(id);
        if std::mem::replace(&mut agent.inquiry.recruited, recruited) == recruited {
            return;
        }
        agent.assessments.remove(&observer_id);
        let summary = match recruited {
            true => format!("{id}: its observers disagree, so {observer_id} joins them"),
            false => format!("{id}: {observer_id} is no longer needed"),
        };
        self.emit(
            vec![id.clone()],
            summary,
            EventKind::Recruitment { agent_id: id.clone(), observer_id, recruited },
        );
        self.review_cases(id);
    }

    fn replace_observer(&mut self, agent: &AgentId, place: usize, fault: &str) {
        // It changes every agent, and its event names none.
        self.may_lag = false;
        let observer_id = self.seats_of(agent)[place].clone();
        if !self.settings.is_cluster {
            self.promote_reserve(place);
        } else if !self.bar(&observer_id) {
            return;
        }
        self.ledger.replaced_at = self.now;
        let replacement = self.seats_of(agent)[place].clone();
        let fate = if replacement == observer_id {
            "no other observer can replace it"
        } else {
            "has been replaced"
        };
        self.raise(
            None,
            Signal::Observer,
            Severity::Critical,
            format!("{observer_id} {fault}, and {fate}"),
        );
        self.announce(None, Signal::Observer, Vec::new());
        if replacement != observer_id {
            let summary = format!("{replacement} takes the place of {observer_id}");
            self.emit(
                Vec::new(),
                summary,
                EventKind::ObserverReplaced { observer_id: observer_id.clone(), replacement },
            );
        }
        if !self.settings.is_cluster {
            for id in self.agents.keys().cloned().collect::<Vec<_>>() {
                let agent = self.agent_mut(&id);
                agent.inquiry = Inquiry::default();
                agent.assessments.remove(&observer_id);
                self.review_cases(&id);
            }
        }
    }

    /// The reserve takes the faulty observer's place, and a new reserve is named.
    fn promote_reserve(&mut self, place: usize) {
        let roster = &mut self.ledger.roster;
        if let Some(number) = roster.standing.get_mut(place) {
            *number = roster.reserve;
        }
        roster.reserve += 1;
        self.seats = vec![roster.numbers().map(ObserverId::numbered)];
    }

    pub(super) fn expire_observer_alert(&mut self) {
        if self.now - self.ledger.replaced_at >= self.settings.cycle * REPORTED_CYCLES {
            self.resolve(None, Signal::Observer);
        }
    }
}

/// The second highest of each figure, which one observer alone cannot raise.
fn agreed_leans(scans: &[Scan]) -> Option<Leans> {
    let all = || scans.iter().filter_map(|scan| scan.leans.as_ref());
    let second = |figure: &dyn Fn(&Leans) -> f32| two_highest(0.0, all().map(figure))[1];
    (all().count() >= 2).then(|| {
        std::array::from_fn(|trend| Lean {
            winnings: [0, 1].map(|lane| second(&|leans| leans[trend].winnings[lane])),
            evidence: second(&|leans| leans[trend].evidence),
        })
    })
}
