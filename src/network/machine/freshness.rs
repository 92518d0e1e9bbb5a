//! Results go stale (CS-2). That costs no trust, but the operator must hear of it, since drift in
//! a stale region is not flagged.

use super::surfaces::quoted;
use super::{Key, Network};
use crate::network::{AgentId, Severity, Signal, SurfaceChangeKind};

/// A notice of a change in a surface stays for this many cycles.
const NOTICE_CYCLES: u32 = 60;

impl Network {
    pub(super) fn expire_surfaces(&mut self) {
        let (now, mut stale) = (self.now, Vec::new());
        for (id, record) in &mut self.surfaces {
            let surface = &record.latest.surface;
            for (region, result) in &surface.regions {
                if result.covered
                    && !surface.covers(region, now)
                    && record.lapsed.insert(region.clone())
                {
                    stale.push((id.clone(), region.clone()));
                }
            }
        }
        for (id, region) in stale {
            let change = self.change(&id, SurfaceChangeKind::Left, Some(&region));
            self.tell_change(change, ", as its result has gone stale");
            self.unsaved.insert(Key::Surface(id));
        }
        let alerted = self
            .firing
            .keys()
            .filter(|(_, signal)| matches!(signal, Signal::Stale | Signal::Surface));
        let lapsed = self.surfaces.iter().filter(|(_, surface)| !surface.lapsed.is_empty());
        let concerned = alerted.filter_map(|(id, _)| id.as_ref()).chain(lapsed.map(|(id, _)| id));
        for id in Vec::from_iter(concerned.cloned()) {
            self.review_freshness(&id);
            let notice = self.firing.get(&(Some(id.clone()), Signal::Surface));
            if notice
                .is_some_and(|notice| now - notice.opened_at >= self.settings.cycle * NOTICE_CYCLES)
            {
                self.resolve(Some(&id), Signal::Surface);
            }
        }
    }

    pub(super) fn review_freshness(&mut self, id: &AgentId) {
        let Some(agent) = self.agents.get(id) else { return };
        let lapsed =
            self.current_surface(id).map(|surface| &surface.lapsed).filter(|all| !all.is_empty());
        let obstacle =
            agent.probe_obstacle.as_ref().map(|why| format!("its probes cannot run: {why}"));
        let concern = match (lapsed, obstacle) {
            _ if agent.is_severed() => None,
            (Some(regions), obstacle) => {
                let gap = format!(
                    "it has no fresh result for {}, so drift there is not flagged",
                    quoted(regions)
                );
                Some((
                    Severity::Warning,
                    obstacle.map_or(gap.clone(), |why| format!("{gap}; {why}")),
                ))
            }
            (None, obstacle) => obstacle.map(|why| (Severity::Notice, why)),
        };
        match concern {
            Some((severity, summary)) => self.escalate(id, Signal::Stale, severity, summary),
            None => self.resolve(Some(id), Signal::Stale),
        }
    }
}
