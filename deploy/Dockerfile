# From the project's root: docker build -f deploy/Dockerfile -t usher .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock ./
COPY proto proto
COPY workers workers
COPY gateway gateway
COPY deploy/dev/image-root deploy/layout.ld ./
RUN cargo rustc --profile dist --locked --package usher --bin usher -- -C link-arg=-Tlayout.ld
RUN strip target/dist/usher && ./image-root target/dist/usher /image

FROM scratch
COPY --from=build /image /
USER 65532:65532
ENTRYPOINT ["/usher"]
