mod kubeconfig;
mod objects;
mod reads;
mod retry;
mod send;
mod status;
mod transport_errors;
mod watch;
