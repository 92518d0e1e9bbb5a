//! How a reply is written: which words and pairs of words it uses, and its style.

use std::sync::LazyLock;

use serde::{Deserialize, Serialize};

use super::bits::Bits;
use super::tokens::{Kind, Token, join};
use crate::detect::feature::compress;

/// Single tokens, and pairs.
pub(in crate::detect) type Grams = Bits<64>;
/// The first and last few tokens. Models differ most there, and among all the grams that is lost.
pub(in crate::detect) type Frame = Bits<16>;

/// Stand-ins for a token's hash.
const EDGE: u32 = 100;
const LONG_WORD: u32 = 101;
const LONG_WORD_BYTES: usize = 4;
/// The tokens at the start and at the end that make up a frame.
const FRAME_TOKENS: [usize; 2] = [4, 3];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(in crate::detect) struct Prose {
    /// The members of its [`Grams`].
    pub(in crate::detect) grams: Vec<u16>,
    /// The members of its [`Frame`].
    pub(in crate::detect) frame: Vec<u16>,
    /// Line breaks, figures, capitalised words, commas and markup in 100 tokens; then letters in a
    /// word, and words in a sentence. All are on the scale of [`compress`].
    pub(in crate::detect) style: [f32; 7],
    /// Of its tokens, in bits.
    pub(in crate::detect) entropy: f32,
}

impl Prose {
    pub(super) fn read(text: &str, tokens: &[Token]) -> Self {
        let (mut grams, mut previous) = (Grams::default(), EDGE);
        let (mut counts, mut marks) = ([0_u8; 256], [0_u16; 256]);
        let (mut words, mut letters, mut capitals, mut figures) = (0_u16, 0, 0_u16, 0_u16);
        for token in tokens {
            let (first, length) = (text.as_bytes()[token.span().start], token.span().len());
            let is_word = matches!(token.kind, Kind::Word | Kind::Label);
            words += u16::from(is_word);
            letters += length * usize::from(is_word);
            capitals += u16::from(is_word & first.is_ascii_uppercase());
            figures += u16::from(token.kind == Kind::Figure);
            marks[usize::from(first)] += 1;
            // Pairs are for the build of a sentence, which tells models apart whatever the topic.
            let part =
                if is_word & (length >= LONG_WORD_BYTES) { LONG_WORD } else { token.meaning() };
            grams.insert(token.meaning() as usize);
            grams.insert(join(previous, part) as usize);
            let count = &mut counts[token.hash as usize % 256];
            (*count, previous) = (count.saturating_add(1), part);
        }
        grams.insert(join(previous, EDGE) as usize);

        let marks = |set: &[u8]| set.iter().map(|mark| marks[usize::from(*mark)]).sum::<u16>();
        let share = |count: u16| f32::from(count) * 100.0 / tokens.len().max(1) as f32;
        let style = [
            share(marks(b"\n")),
            share(figures),
            share(capitals),
            share(marks(b",")),
            share(marks(b"*#`")),
            letters as f32 / f32::from(words.max(1)),
            f32::from(words) / f32::from(1 + marks(b".!?")),
        ];
        Self {
            grams: grams.members(),
            frame: frame(tokens).members(),
            style: style.map(compress),
            entropy: entropy(&counts),
        }
    }
}

fn frame(tokens: &[Token]) -> Frame {
    let mut frame = Frame::default();
    let mut add = |edge: u32, tokens: &mut dyn Iterator<Item = &Token>| {
        let mut previous = edge;
        for token in tokens.map(Token::meaning) {
            frame.insert(join(edge + 2, token) as usize);
            frame.insert(join(std::mem::replace(&mut previous, token), token) as usize);
        }
    };
    add(EDGE, &mut tokens.iter().take(FRAME_TOKENS[0]));
    add(EDGE + 4, &mut tokens.iter().rev().take(FRAME_TOKENS[1]));
    frame
}

fn entropy(counts: &[u8; 256]) -> f32 {
    static WEIGHED: LazyLock<[f32; 256]> =
        LazyLock::new(|| std::array::from_fn(|count| count as f32 * (count.max(1) as f32).log2()));
    let weighed = &*WEIGHED;
    let total = counts.iter().map(|count| u32::from(*count)).sum::<u32>().max(1) as f32;
    total.log2() - counts.iter().map(|count| weighed[usize::from(*count)]).sum::<f32>() / total
}
