"""The two Dockerfiles and the Debian packages."""

import pytest
from containers.docker import BASE_IMAGE

from support import ROOT


def test_the_image_is_small_and_has_no_compiler(docker, image):
    base, whole = (docker.inspect(name)["Size"] // 10**6 for name in (BASE_IMAGE, image))
    print(f"The image takes {whole} MB, of which its base takes {base} MB.")
    assert whole - base < 100
    assert docker("run", "--rm", image, "sh", "-c", "command -v cc; id -un") == "rowfleet\n"


@pytest.mark.parametrize(
    "name, arguments",
    [("nvidia/cuda:13.0.0-devel-ubuntu22.04", []), ("mine", ["--build-arg=CUDA_IMAGE=mine"])],
)
def test_the_cuda_variant_takes_its_toolkit_from_an_image(docker, tmp_path, name, arguments):
    toolkit = f"FROM {BASE_IMAGE}\nRUN mkdir /usr/local/cuda && echo {name} >/usr/local/cuda/name"
    docker.build(name, text=toolkit, context=tmp_path)
    flags = "--file=deploy/Dockerfile", "--target=tools-cuda", "--build-arg=VARIANT=cuda"
    docker.build("tools", *flags, *arguments)
    assert docker("run", "--rm", "tools", "cat", "/usr/local/cuda/name") == f"{name}\n"
    docker("rmi", "--no-prune", name)  # So that a CPU build which wanted it would fail.


def test_the_trainers_image_runs_an_example_and_takes_more_packages(docker):
    docker.build_trainer_image()
    print(f"The trainers' image takes {docker.inspect('rowfleet-trainer')['Size'] // 10**6} MB.")
    output = docker("run", "--rm", "rowfleet-trainer", "python", "examples/recommender.py")
    assert float(output.rpartition("AUC")[2]) > 0.8
    docker("run", "--rm", "--network=host", "rowfleet-trainer", "pip", "install", "six")


def test_a_project_builds_against_the_packages_alone(docker, tmp_path):
    docker.build("rowfleet-build", "--file=deploy/Dockerfile", "--target=build")
    docker("run", "--rm", f"--volume={tmp_path}:/out", "rowfleet-build", "cp", "-r", "dist", "/out")
    script = """apt-get update
        apt-get install --yes --no-install-recommends /packages/*.deb g++ cmake make
        cmake -S /src/tests/install -B consumer; cmake --build consumer; consumer/consumer"""
    volumes = f"--volume={tmp_path}/dist:/packages", f"--volume={ROOT}:/src:ro"
    docker("run", "--rm", "--network=host", *volumes, BASE_IMAGE, "sh", "-ec", script)
