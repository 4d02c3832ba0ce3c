# Fargate runs only amd64: docker build --platform linux/amd64 --tag kfs .

# Needs Rust 1.95 or later, a C compiler and CA certificates.
ARG BUILDER_IMAGE=rust:1.95-bookworm
# Needs libgcc and a glibc as new as the builder's. This one has no shell.
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12:nonroot

FROM ${BUILDER_IMAGE} AS builder
# A cargo profile. dev builds in less than half the time.
ARG PROFILE=release
WORKDIR /source
COPY . .
RUN cargo build --locked --profile "${PROFILE}" --bin kfs --target-dir /output \
    && cp /output/*/kfs /kfs

FROM ${RUNTIME_IMAGE}
LABEL org.opencontainers.image.title="kfs" \
      org.opencontainers.image.description="A Kubernetes operator that runs Karpenter on EKS Fargate from one resource" \
      org.opencontainers.image.licenses="Apache-2.0"
# From the builder, so that AWS and the chart's registry are trusted on any runtime image.
COPY --from=builder /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/ca-certificates.crt
COPY --from=builder /kfs /usr/local/bin/kfs
COPY LICENSE /usr/share/doc/kfs/LICENSE
# Numeric, so that the kubelet can check runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/kfs"]
CMD ["run"]
