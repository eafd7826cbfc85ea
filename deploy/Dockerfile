# From the repository's root: docker build -f deploy/Dockerfile -t rowfleet .
# BASE_IMAGE is Debian 12, or an image like it. VARIANT=cuda adds tables on GPUs.
#
# It needs no BuildKit. Without that, Docker builds every stage, so a CPU build must name no CUDA
# image in any of them.
ARG BASE_IMAGE=debian:12-slim
ARG VARIANT
ARG CUDA_IMAGE=${VARIANT:+nvidia/cuda:13.0.0-devel-ubuntu22.04}

# The CUDA runtime is linked statically, and the driver comes from the host, so only the build needs
# the toolkit. In a CPU build, this folder is empty.
FROM ${CUDA_IMAGE:-$BASE_IMAGE} AS toolkit
RUN mkdir -p /usr/local/cuda

FROM ${BASE_IMAGE} AS tools-cpu
WORKDIR /src
COPY scripts/install-deps scripts/install-deps
RUN scripts/install-deps

FROM tools-cpu AS tools-cuda
COPY --from=toolkit /usr/local/cuda/ /usr/local/cuda/

FROM tools-${VARIANT:-cpu} AS build
ARG CUDAARCHS
COPY . .
RUN cmake --preset release -D ROWFLEET_BUILD_TESTS=OFF \
    && scripts/build-package link_prediction && strip build/release/bin/link_prediction

FROM ${BASE_IMAGE}
COPY --from=build /src/dist/rowfleet_*.deb /tmp/rowfleet.deb
RUN apt-get update && apt-get install --yes --no-install-recommends /tmp/rowfleet.deb \
    && rm -rf /tmp/rowfleet.deb /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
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
