# Python, PyTorch and Rowfleet, as a base for your own trainers. From the repository's root:
#   docker build -f deploy/trainer.Dockerfile -t rowfleet-trainer .
ARG BASE_IMAGE=debian:12-slim

FROM ${BASE_IMAGE} AS build
WORKDIR /src
COPY scripts/install-deps scripts/install-deps
RUN scripts/install-deps
RUN scripts/install-deps --python
COPY . .
# With the compiler named as in the servers' image, the two builds can share a compiler cache.
RUN python3 -m venv /venv && CC=cc CXX=c++ /venv/bin/pip wheel --no-deps --wheel-dir dist .

FROM ${BASE_IMAGE}
RUN apt-get update && apt-get install --yes --no-install-recommends python3-venv ca-certificates \
    && rm -rf /var/lib/apt/lists/* /var/cache/apt/archives/*.deb
# The environment is the user's, so an image that starts from this one can add to it.
RUN useradd --uid 10001 --user-group --create-home rowfleet \
    && install -d -o rowfleet -g rowfleet /opt/venv
USER 10001:10001
WORKDIR /home/rowfleet
ENV PATH=/opt/venv/bin:$PATH PIP_NO_CACHE_DIR=1 PYTHONUNBUFFERED=1
# The arguments of pip install. PyPI's PyTorch brings its own CUDA libraries.
ARG PACKAGES=torch
RUN python3 -m venv /opt/venv && pip install numpy $PACKAGES
COPY --from=build /src/dist/ /opt/wheel/
RUN pip install /opt/wheel/*.whl
COPY examples/python/ examples/
CMD ["python"]
