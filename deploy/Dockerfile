# From the repository's root: docker build -f deploy/Dockerfile -t rowfleet .
# BASE_IMAGE is Debian 12, or an image like it. VARIANT=cuda adds tables on GPUs.
ARG BASE_IMAGE=debian:12-slim
ARG CUDA_IMAGE=nvidia/cuda:13.0.0-devel-ubuntu22.04
ARG VARIANT=cpu

FROM ${BASE_IMAGE} AS tools-cpu
WORKDIR /src
COPY scripts/install-deps scripts/install-deps
RUN scripts/install-deps

# The CUDA runtime is linked statically, and the driver comes from the host, so only the build needs
# the toolkit.
FROM ${CUDA_IMAGE} AS toolkit
FROM tools-cpu AS tools-cuda
COPY --from=toolkit /usr/local/cuda/ /usr/local/cuda/

FROM tools-${VARIANT} AS build
COPY . .
RUN scripts/build-package link_prediction && strip build/release/bin/link_prediction

FROM ${BASE_IMAGE}
RUN --mount=from=build,source=/src/dist,target=/packages \
    apt-get update \
    && apt-get install --yes --no-install-recommends /packages/rowfleet_*.deb \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
COPY --from=build /src/build/release/bin/link_prediction /usr/local/bin/link_prediction
# A new volume takes its owner from the folder that it is mounted on.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/rowfleet rowfleet \
    && install -d -o rowfleet -g rowfleet /var/lib/rowfleet /var/lib/rowfleet/checkpoints \
       /var/lib/rowfleet/views /run/rowfleet \
    && install -d /etc/rowfleet
USER 10001:10001
WORKDIR /var/lib/rowfleet
EXPOSE 30050 9400
CMD ["rowfleet", "--help"]
