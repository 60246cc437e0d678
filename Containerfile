# The image that `unwind guard --manifests` runs.
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package kubectl-unwind --bin unwind

FROM debian:bookworm-slim
COPY --from=build /source/target/release/unwind /usr/local/bin/unwind
USER 65532:65532
ENTRYPOINT ["unwind"]
CMD ["guard"]
