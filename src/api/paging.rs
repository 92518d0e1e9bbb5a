//! Filters and sorts any list, and cuts a window from it.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::HashSet;

use regex::{Regex, RegexBuilder};

use super::{Item, Page, Row, RowId, SceneQuery};
use crate::network::Timestamp;

/// A name, and how to read it from a row.
pub(super) type Field<T> = (&'static str, fn(&T) -> Cell<'_>);

pub trait Listed: Sized + 'static {
    const FIELDS: &[Field<Self>];

    fn id(&self) -> RowId;

    fn item(&self) -> Item;

    /// Until a field is chosen, the highest come first.
    fn urgency(&self) -> f64 {
        0.0
    }
}

/// A value as a filter and a sort see it.
pub enum Cell<'a> {
    Text(Cow<'a, str>),
    Number(Option<f64>),
    /// It sorts, the latest first, and no filter matches it.
    Time(Option<Timestamp>),
    /// How grave it is, its plain word, and the papers' word.
    State(u8, &'static str, &'static str),
}

impl Cell<'_> {
    /// Unknown numbers come last, and the gravest states first.
    fn order(&self, other: &Self) -> Ordering {
        match (self, other) {
            (Self::Text(one), Self::Text(other)) => one.cmp(other),
            (Self::Number(one), Self::Number(other)) => {
                one.unwrap_or(f64::INFINITY).total_cmp(&other.unwrap_or(f64::INFINITY))
            }
            (Self::Time(one), Self::Time(other)) => other.cmp(one),
            (Self::State(one, ..), Self::State(other, ..)) => other.cmp(one),
            _ => Ordering::Equal,
        }
    }
}

/// One word of a filter: `text`, `field:text` or `field:<number`, any of them after a `!`.
struct Term<T: 'static> {
    is_negated: bool,
    fields: &'static [Field<T>],
    text: Regex,
    /// Only a named field is compared as a number.
    number: Option<(Ordering, f64)>,
}

impl<T: Listed> Term<T> {
    /// None for one that has only been begun.
    fn parse(word: &str) -> Option<Self> {
        let bare = word.strip_prefix('!').unwrap_or(word);
        // A name may have colons of its own.
        let named = bare.split_once(':').and_then(|(name, value)| {
            let field = T::FIELDS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name))?;
            Some((std::slice::from_ref(field), value))
        });
        let (fields, value) = named.unwrap_or((T::FIELDS, bare));
        let (relation, digits) = match value.split_at_checked(1) {
            Some(("<", digits)) => (Ordering::Less, digits),
            Some((">", digits)) => (Ordering::Greater, digits),
            _ => (Ordering::Equal, value),
        };
        (!digits.is_empty()).then_some(Self {
            is_negated: bare.len() < word.len(),
            fields,
            text: RegexBuilder::new(&regex::escape(value)).case_insensitive(true).build().ok()?,
            number: named.and(digits.parse().ok()).map(|number| (relation, number)),
        })
    }

    fn admits(&self, row: &T) -> bool {
        let is_found = self.fields.iter().any(|(_, read)| match read(row) {
            Cell::Text(text) => self.text.is_match(&text),
            Cell::State(_, plain, term) => self.text.is_match(plain) || self.text.is_match(term),
            Cell::Time(_) => false,
            Cell::Number(own) => own.zip(self.number).is_some_and(|(own, (relation, number))| {
                // As it is shown.
                ((own * 100.0).round() / 100.0).partial_cmp(&number) == Some(relation)
            }),
        });
        is_found != self.is_negated
    }
}

/// The window that `query` asks for, and those of its pinned rows that are in the list. Rows that
/// tie stay in the order given.
pub fn page<T: Listed>(list: &[T], query: &SceneQuery) -> (Page, Vec<Row>) {
    let (arrangement, row) =
        (&query.arrangement, |own: &T| Row { id: own.id(), item: own.item(), subject: None });
    let terms = Vec::from_iter(arrangement.filter.split_whitespace().filter_map(Term::parse));
    let matching = list.iter().filter(|own| terms.iter().all(|term| term.admits(*own)));
    let field = T::FIELDS.iter().find(|(name, _)| Some(*name) == arrangement.sort.as_deref());
    let key =
        |own| field.map_or_else(|| Cell::Number(Some(-T::urgency(own))), |(_, read)| read(own));
    let mut ordered = Vec::from_iter(matching.map(|own| (key(own), own)));
    ordered.sort_by(|(one, _), (other, _)| one.order(other));
    if arrangement.reversed {
        ordered.reverse();
    }

    let anchored =
        query.anchor.as_ref().and_then(|id| ordered.iter().position(|(_, own)| own.id() == *id));
    let cursor = anchored.unwrap_or(query.index).min(ordered.len().saturating_sub(1));
    let first = cursor.saturating_sub(query.reach);
    let window =
        ordered.iter().take(cursor.saturating_add(query.reach).saturating_add(1)).skip(first);
    let page = Page {
        total: list.len(),
        matching: ordered.len(),
        first,
        cursor,
        rows: window.map(|(_, own)| row(own)).collect(),
        fields: T::FIELDS.iter().map(|(name, _)| name.to_string()).collect(),
        problem: None,
    };
    let wanted = HashSet::<&RowId>::from_iter(&query.pinned);
    let pinned = list.iter().filter(|own| !wanted.is_empty() && wanted.contains(&own.id()));
    (page, pinned.map(row).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::api::Arrangement;
    use crate::network::{ChannelRow, ChannelState, Myelination};

    fn channel(id: &str, state: ChannelState, strength: f64) -> ChannelRow {
        ChannelRow {
            channel_id: id.parse().unwrap(),
            kind: Default::default(),
            state,
            enforced: true,
            advisory: false,
            held: false,
            strength: Myelination::clamped(strength),
            rate: 0.0,
            refused: 0,
            remarks: String::new(),
        }
    }

    #[test]
    fn a_filter_takes_words_fields_numbers_and_negations() {
        let list = [
            channel("x:Économe", ChannelState::Active, 0.9),
            channel("x:fx(2)", ChannelState::Severed, 0.5),
            channel("urn%3Ab:x", ChannelState::Active, 0.2),
        ];
        for (filter, expected) in [
            ("", "fux"),
            ("! state: strength:<", "fux"),
            ("state:cut", "f"),
            ("STATE:severed", "f"),
            ("!cut", "ux"),
            ("économe", "x"),
            ("(2", "f"),
            ("urn:b", "u"),
            ("from:x !state:cut", "x"),
            ("strength:<0.5", "u"),
            ("strength:0.5", "f"),
            ("0.5", ""),
        ] {
            let arrangement = Arrangement { filter: filter.into(), ..Arrangement::default() };
            let rows =
                page(&list, &SceneQuery { arrangement, reach: 9, ..SceneQuery::default() }).0.rows;
            let letter = |row: &Row| {
                ['x', 'f', 'u'][list.iter().position(|own| own.id() == row.id).unwrap()]
            };
            assert_eq!(String::from_iter(rows.iter().map(letter)), expected, "{filter}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn a_window_is_a_slice_of_the_whole_around_its_anchor(
            strengths in prop::collection::vec(0.0..1.0, 1..40),
            (anchor, reach, reversed) in (0..40_usize, 0..8_usize, any::<bool>()),
        ) {
            let made = |(at, strength)| channel(&format!("a:{at}"), ChannelState::Active, strength);
            let list = Vec::from_iter(strengths.into_iter().enumerate().map(made));
            let anchor = list[anchor % list.len()].id();
            let arrangement = Arrangement { sort: Some("strength".into()), reversed, ..Arrangement::default() };
            let query = SceneQuery { arrangement, anchor: Some(anchor.clone()), reach, ..SceneQuery::default() };
            let (window, whole) = (page(&list, &query).0, page(&list, &SceneQuery { reach: usize::MAX, ..query }).0);
            let sign = if reversed { -1.0 } else { 1.0 };
            prop_assert!(whole.rows.is_sorted_by_key(|row| sign * row.channel().unwrap().strength.get()));
            prop_assert_eq!(&window.row(window.cursor).unwrap().id, &anchor);
            prop_assert!(whole.rows[window.first..].starts_with(&window.rows) && window.rows.len() <= 2 * reach + 1);
        }
    }
}
