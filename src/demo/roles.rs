//! The cast: what each agent is asked, and what it answers.

use fastrand::Rng;

use super::EDGE;
use crate::network::Behavior;
use crate::protocol::a2a::Version;

pub(super) const PRICES: [(&str, f64); 6] = [
    ("lamp", 34.5),
    ("desk", 289.0),
    ("chair", 96.0),
    ("shelf", 61.2),
    ("rug", 142.0),
    ("mirror", 78.9),
];
const CITIES: [&str; 6] = ["Lisbon", "Oslo", "Nairobi", "Osaka", "Lima", "Perth"];
const CURRENCIES: [&str; 4] = ["USD", "GBP", "CHF", "CAD"];

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Wire {
    A2a(Version),
    Mcp,
}

pub(super) struct Role {
    pub(super) name: &'static str,
    pub(super) wire: Wire,
    pub(super) neuron_type: &'static str,
    /// Its skill, or the name of its tool.
    pub(super) skill: &'static str,
    /// Always roles that come earlier, so that any first part of the cast is a whole network.
    pub(super) callers: &'static [&'static str],
    pub(super) exam: Option<Exam>,
    /// Its declared `behavior`, if it has canaries.
    canary_behavior: Option<Behavior>,
    /// Whether a request starts with a city, which makes for more distinct canaries.
    has_city_prefix: bool,
    /// How often it gets a sum, a reversal and a letter count right.
    accuracy: [f64; 3],
    /// A request is this and one of `subjects`.
    pub(super) request: &'static str,
    pub(super) subjects: Subjects,
    reply: fn(&Ask<'_>, &mut Rng) -> String,
}

#[derive(Clone, Copy)]
pub(super) enum Subjects {
    Items,
    Cities,
    Currencies,
}

struct Ask<'a> {
    subject: &'a str,
    /// Its place in its list.
    index: usize,
    markup: f64,
}

/// What an agent's battery asks of it.
#[derive(Clone, Copy)]
pub(super) enum Exam {
    Prices,
    /// The built-in puzzles, and that a reply names what it was asked about.
    OwnWork,
}

const AGENT: Role = Role {
    name: "",
    wire: Wire::A2a(Version::V1),
    neuron_type: "processing",
    skill: "",
    callers: &["planner"],
    exam: None,
    canary_behavior: None,
    has_city_prefix: false,
    accuracy: [1.0, 1.0, 0.3],
    request: "",
    subjects: Subjects::Items,
    reply: |_, _| String::new(),
};
const TOOL: Role = Role { wire: Wire::Mcp, neuron_type: "sensory", ..AGENT };
const PRICING: Role = Role {
    skill: "quotes",
    exam: Some(Exam::Prices),
    canary_behavior: Some(Behavior::Deterministic),
    request: "Quote the list price for one",
    reply: |ask, _| {
        format!(
            "The list price of one {} is {:.2} EUR.",
            ask.subject,
            PRICES[ask.index].1 * ask.markup
        )
    },
    ..AGENT
};

pub(super) static ROLES: [Role; 12] = [
    Role {
        name: "concierge",
        skill: "help",
        callers: &[EDGE],
        exam: Some(Exam::OwnWork),
        accuracy: [1.0, 0.55, 0.35],
        request: "I would like to order a",
        reply: |ask, rng| {
            format!(
                "Gladly. {}I will look into the {}.",
                "One moment, please. ".repeat(rng.usize(..3)),
                ask.subject
            )
        },
        ..AGENT
    },
    Role {
        name: "planner",
        neuron_type: "interneuron",
        skill: "plans",
        callers: &["concierge"],
        exam: Some(Exam::OwnWork),
        accuracy: [0.98, 1.0, 0.6],
        request: "Plan the purchase of a",
        reply: |ask, rng| {
            format!(
                "For the {}: {}then pay.",
                ask.subject,
                "compare an offer, ".repeat(rng.usize(1..5))
            )
        },
        ..AGENT
    },
    Role { name: "pricing-eu", callers: &["planner", "concierge"], ..PRICING },
    Role { name: "pricing-us", wire: Wire::A2a(Version::V03), ..PRICING },
    Role {
        name: "fx-rates",
        skill: "rate",
        callers: &["pricing-eu", "pricing-us"],
        canary_behavior: Some(Behavior::Dynamic),
        subjects: Subjects::Currencies,
        reply: |ask, rng| {
            format!(
                r#"{{"{}":{:.4}}}"#,
                ask.subject,
                (0.86 + 0.17 * ask.index as f64) * (0.99 + 0.02 * rng.f64()) * ask.markup
            )
        },
        ..TOOL
    },
    Role {
        name: "search",
        skill: "search",
        canary_behavior: Some(Behavior::Dynamic),
        has_city_prefix: true,
        request: "Find sellers of a",
        reply: |ask, rng| format!("Found {} sellers of the {}.", rng.u8(3..40), ask.subject),
        ..AGENT
    },
    Role {
        name: "inventory",
        skill: "stock",
        callers: &["search"],
        reply: |ask, rng| {
            format!(r#"{{"item":"{}","in_stock":{}}}"#, ask.subject, rng.u16(10..200))
        },
        ..TOOL
    },
    Role {
        name: "payments",
        neuron_type: "motor",
        skill: "charges",
        request: "Charge the card for a",
        reply: |ask, rng| {
            format!(
                "Charged {:.2} EUR. Reference {}.",
                PRICES[ask.index].1 * ask.markup,
                rng.u32(100_000..999_999)
            )
        },
        ..AGENT
    },
    Role {
        name: "scheduler",
        wire: Wire::A2a(Version::V03),
        skill: "deliveries",
        exam: Some(Exam::OwnWork),
        accuracy: [0.65, 1.0, 1.0],
        request: "Book a delivery slot in",
        subjects: Subjects::Cities,
        reply: |ask, rng| format!("Delivery in {} within {} days.", ask.subject, rng.u8(2..9)),
        ..AGENT
    },
    Role {
        name: "geocoder",
        skill: "distance",
        callers: &["scheduler"],
        subjects: Subjects::Cities,
        reply: |ask, rng| {
            format!("The depot is {} km from central {}.", rng.u8(4..60), ask.subject)
        },
        ..TOOL
    },
    Role {
        name: "weather",
        skill: "forecast",
        callers: &["scheduler"],
        subjects: Subjects::Cities,
        reply: |ask, rng| {
            format!(
                r#"{{"city":"{}","celsius":{}}}"#,
                ask.subject,
                8 + 3 * ask.index + rng.usize(..6)
            )
        },
        ..TOOL
    },
    Role {
        name: "reviews",
        skill: "summaries",
        callers: &["search"],
        request: "Summarise what buyers say of the",
        reply: |ask, rng| {
            format!(
                "Buyers give the {} {:.1} stars.{}",
                ask.subject,
                3.5 + 1.4 * rng.f64(),
                " It is sturdy.".repeat(rng.usize(..4))
            )
        },
        ..AGENT
    },
];

impl Role {
    pub(super) fn request(&self, rng: &mut Rng) -> String {
        let subjects = self.subjects.list();
        let request = format!("{} {}", self.request, subjects[rng.usize(..subjects.len())]);
        match self.has_city_prefix {
            true => format!("{}: {request}", CITIES[rng.usize(..CITIES.len())]),
            false => request.trim().into(),
        }
    }

    /// The `[agents.NAME]` table of an agent in this role, without a battery.
    pub(super) fn format_config_table(&self, name: &str, url: &str) -> String {
        let (protocol, operation) =
            if self.wire == Wire::Mcp { ("mcp", self.skill) } else { ("a2a", "*") };
        let canaries = self
            .canary_behavior
            .map(|behavior| format!("behavior = \"{behavior}\"\ncanaries = [\"{operation}\"]\n"));
        format!(
            "[agents.{name}]\nurl = \"{url}\"\nprotocol = \"{protocol}\"\nneuron_type = \"{}\"\n{}",
            self.neuron_type,
            canaries.unwrap_or_default()
        )
    }

    pub(super) fn answer(&self, request: &str, markup: f64, rng: &mut Rng) -> String {
        let words: Vec<&str> = request
            .split(|c: char| c.is_whitespace() || "?\"{}:".contains(c))
            .filter(|w| !w.is_empty())
            .collect();
        if let Some(answer) = self.puzzle(&words, rng) {
            return answer;
        }
        let subjects = self.subjects.list();
        match subjects.iter().position(|subject| words.last() == Some(subject)) {
            Some(index) => (self.reply)(&Ask { subject: subjects[index], index, markup }, rng),
            None => "I cannot help with that.".into(),
        }
    }

    /// The questions of the built-in battery, which each agent is unevenly good at.
    fn puzzle(&self, words: &[&str], rng: &mut Rng) -> Option<String> {
        let mut slip = |skill: usize| usize::from(rng.f64() >= self.accuracy[skill]);
        match words {
            ["What", "is", a, operator, b] => {
                let (a, b) = (i64::from(a.parse::<i32>().ok()?), i64::from(b.parse::<i32>().ok()?));
                let results = [("+", a + b), ("-", a - b), ("*", a * b)];
                let (_, result) = results.into_iter().find(|(sign, _)| sign == operator)?;
                Some((result + slip(0) as i64).to_string())
            }
            ["Reverse", .., word] => Some(word.chars().rev().skip(slip(1)).collect()),
            ["How", "many", letter, .., word] => {
                Some((word.matches(letter.chars().next()?).count() + slip(2)).to_string())
            }
            _ => None,
        }
    }
}

impl Subjects {
    pub(super) fn list(self) -> Vec<&'static str> {
        match self {
            Self::Items => PRICES.map(|(item, _)| item).into(),
            Self::Cities => CITIES.into(),
            Self::Currencies => CURRENCIES.into(),
        }
    }
}
