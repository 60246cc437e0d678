//! The name of a container image.

pub struct Image<'i> {
    /// The last part of the repository.
    pub name: &'i str,
    pub tag: &'i str,
}

impl<'i> Image<'i> {
    pub fn parse(image: &'i str) -> Self {
        let without_digest = image.split('@').next().unwrap_or_default();
        let last_part = without_digest.rsplit('/').next().unwrap_or_default();
        let (name, tag) = last_part.split_once(':').unwrap_or((last_part, "latest"));
        Self { name, tag }
    }
}
