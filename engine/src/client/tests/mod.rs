mod kubeconfig;
mod retry;
mod send;
mod status;
mod transport_errors;
mod watch;
