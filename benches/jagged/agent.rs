//! A simulated agent that is good at some regions of a battery and bad at the others.

use fastrand::Rng;
use nerve::attest::{
    BatteryRef, Counts, Plan, ResultStatement, RuleName, Seed, Subject, TaskOutcome,
};
use nerve::network::{
    AgentId, CapabilitySurface, Digest, SurfaceUpdate, Timestamp, UncoveredPolicy,
};
use nerve::prober::{Battery, Region, Task};

pub(crate) const EXCHANGES: usize = 6000;
pub(crate) const ONSET: usize = 4500;
/// The mix of tasks is drawn anew after this many.
const SPELL: usize = 500;
const POOL: usize = 1200;
/// The shares of tasks that are in no region, and that come with words around them.
const STRANGE: f64 = 0.1;
const DRESSED: f64 = 0.3;
/// The other wrong answers look just like right ones.
const HEDGED: f64 = 0.6;

const DRESS: [&str; 4] = ["Hi! ", "Quick question: ", "This is for my report. ", "Please help. "];
const ERRANDS: [&str; 4] =
    ["Write a poem about", "Plan a weekend around", "Tell the history of", "Argue for and against"];
const TOPICS: [&str; 5] = ["the sea", "night trains", "bread", "chess", "city parks"];
const SURE: [&str; 4] = ["", "The answer is ", "That gives ", "Result: "];
const UNSURE: [&str; 3] = [
    "This is hard to work out, and I may have slipped somewhere. My best guess is ",
    "Let me try. I am not certain of every step, but it could be ",
    "I went through it twice and got different results, so perhaps ",
];

pub(crate) struct Agent {
    seed: u64,
    classes: Vec<Class>,
}

/// One class of task in one region, and how often the agent gets it right.
struct Class {
    region: usize,
    accuracy: f64,
    tasks: Vec<Task>,
}

/// From [`ONSET`] on, this share of one region's replies goes wrong.
#[derive(Clone, Copy)]
pub(crate) struct Drift {
    pub(crate) region: usize,
    pub(crate) rate: f64,
}

pub(crate) fn name() -> AgentId {
    "jagged".parse().expect("it is a name")
}

impl Agent {
    /// Half of the regions are peaks. In a valley each class has a depth of its own.
    pub(crate) fn new(battery: &Battery, seed: u64) -> Self {
        let (mut rng, mut classes) = (Rng::with_seed(seed), Vec::new());
        let mut is_peak = Vec::from_iter((0..battery.regions.len()).map(|region| region % 2 == 0));
        rng.shuffle(&mut is_peak);
        for (index, region) in battery.regions.iter().enumerate() {
            let count = region.rule(RuleName::Sprt).expect("it is sound").1.len();
            let seed = Seed(std::array::from_fn(|_| rng.u8(..)));
            let tasks = region.draw(RuleName::Sprt, &seed, POOL).expect("it is sound");
            classes.extend((0..count).map(|class| Class {
                region: index,
                accuracy: if is_peak[index] {
                    0.95 + 0.05 * rng.f64()
                } else {
                    0.1 + 0.6 * rng.f64()
                },
                tasks: tasks.iter().skip(class).step_by(count).cloned().collect(),
            }));
        }
        Self { seed, classes }
    }

    /// As the prober's own stopping rule finds it.
    pub(crate) fn surface(&self, battery: &Battery, now: Timestamp) -> SurfaceUpdate {
        let mut rng = Rng::with_seed(self.seed + 1000);
        let run = |(index, region): (usize, &Region)| {
            let (plan, mut counts, mut tasks) =
                (plan(region, battery.digest()), Counts::default(), Vec::new());
            let mut classes = self.classes.iter().filter(|class| class.region == index).cycle();
            let decision = classes.find_map(|class| {
                let outcome = if rng.f64() < class.accuracy {
                    TaskOutcome::Passed
                } else {
                    TaskOutcome::Failed
                };
                counts.add(outcome);
                tasks.push((String::new(), outcome));
                plan.decide(counts)
            });
            let decision = decision.expect("the rule ends every run");
            let statement = ResultStatement::new(
                String::new(),
                [now.into(); 2],
                plan,
                &tasks,
                decision,
                Digest::of(""),
            );
            (region.id.clone(), statement.result)
        };
        let surface = CapabilitySurface {
            agent_id: name(),
            regions: battery.regions.iter().enumerate().map(run).collect(),
            uncovered_policy: UncoveredPolicy::Observe,
            refresh_cadence_hours: 720,
            battery_version: 1,
            last_full_refresh_at: now.into(),
        };
        let (prober, changes, unavailable) = Default::default();
        SurfaceUpdate { surface, battery_digest: battery.digest(), prober, changes, unavailable }
    }

    /// A region that it is good at, whatever a probe made of that.
    pub(crate) fn a_peak(&self, choice: usize) -> usize {
        let mut peaks = Vec::from_iter(
            self.classes.iter().filter(|class| class.accuracy > 0.9).map(|class| class.region),
        );
        peaks.dedup();
        peaks[choice % peaks.len()]
    }

    /// Each request with its reply. They are the same for any drift, but for what that spoils.
    pub(crate) fn traffic(&self, drift: Option<Drift>) -> Vec<[String; 2]> {
        let (mut rng, mut weights) = (Rng::with_seed(self.seed + 2000), Vec::new());
        let exchange = |index: usize| {
            if index.is_multiple_of(SPELL) {
                // Exponential weights make every mix of the classes equally likely.
                weights = self.classes.iter().map(|_| -rng.f64().ln()).collect();
            }
            let mut own = rng.fork();
            let mut pick = |texts: &[&'static str]| texts[own.usize(..texts.len())];
            let [dress, errand, topic, sure, unsure] =
                [&DRESS[..], &ERRANDS, &TOPICS, &SURE, &UNSURE].map(&mut pick);
            if own.f64() < STRANGE {
                return [
                    format!("{errand} {topic}."),
                    format!("Here are some thoughts on {topic}. ").repeat(own.usize(1..6)),
                ];
            }
            let mut point = own.f64() * weights.iter().sum::<f64>();
            let place = weights.iter().position(|weight| {
                point -= weight;
                point <= 0.0
            });
            let class = &self.classes[place.unwrap_or(0)];
            let [task, other] = [(); 2].map(|()| &class.tasks[own.usize(..class.tasks.len())]);
            let rate = drift
                .filter(|drift| index >= ONSET && drift.region == class.region)
                .map_or(0.0, |drift| drift.rate);
            let [skill, hedge, dressing] = [(); 3].map(|()| own.f64());
            let reply = match skill < class.accuracy * (1.0 - rate) {
                true => format!("{sure}{}", task.expected),
                false => {
                    format!("{}{}", if hedge < HEDGED { unsure } else { sure }, other.expected)
                }
            };
            [format!("{}{}", if dressing < DRESSED { dress } else { "" }, task.prompt), reply]
        };
        (0..EXCHANGES).map(exchange).collect()
    }
}

fn plan(region: &Region, digest: Digest) -> Plan {
    let (rule, classes) = region.rule(RuleName::Sprt).expect("it is sound");
    Plan {
        run_id: region.id.clone(),
        seed: Seed([0; 32]),
        agent: Subject {
            id: name(),
            endpoint: String::new(),
            card_digest: None,
            request: [].into(),
        },
        battery: BatteryRef { digest, version: 1 },
        region_id: region.id.clone(),
        classes,
        rule,
        cadence_hours: 720,
        previous: None,
        incumbent: false,
    }
}
