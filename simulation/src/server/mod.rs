//! An in-memory Kubernetes API server, with the controllers that take part in a deletion.
