# The image for `loadline kubernetes`:  docker build -t loadline .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package loadline

FROM debian:bookworm-slim
# The roots that HTTPS needs. The shell and tar of this base are what hand over a pod's results.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/loadline /usr/local/bin/
RUN install -d -o 65532 -g 65532 /work
USER 65532:65532
WORKDIR /work
ENTRYPOINT ["loadline"]
