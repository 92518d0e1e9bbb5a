//! A prober's published site: where each file goes, how it is written, and how a reader collects
//! what there is to verify.

mod folder;
mod gather;
pub mod layout;
mod page;
mod place;

pub use folder::Folder;
pub use gather::Gatherer;
pub use page::Profile;
pub use place::Place;
