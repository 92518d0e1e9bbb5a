//! The canonical behavioural fingerprint, version 1 (NERVE section 3.1).

use super::Digest;

#[derive(Debug, PartialEq, thiserror::Error)]
pub enum BadEmbedding {
    #[error("the embedding is empty")]
    Empty,
    #[error("component {0} of the embedding is not a finite number")]
    NotFinite(usize),
}

/// The integrity tag of an embedding. Every compliant observer gets the same one.
pub fn fingerprint(embedding: &[f64]) -> Result<Digest, BadEmbedding> {
    if embedding.is_empty() {
        return Err(BadEmbedding::Empty);
    }
    if let Some(index) = embedding.iter().position(|value| !value.is_finite()) {
        return Err(BadEmbedding::NotFinite(index));
    }
    // Formatting rounds the exact binary value; scaling by 1e6 first would round twice.
    let components: Vec<String> = embedding
        .iter()
        .map(|value| format!("\"{value:.6}\"").replace("\"-0.000000\"", "\"0.000000\""))
        .collect();
    Ok(Digest::of(format!("nerve-fp/v1\n[{}]", components.join(","))))
}
