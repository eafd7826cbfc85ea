"""The Dockerfile's steps and the Debian packages, in fresh roots. See scripts/test --image."""

from builder import copy, output_of
from rehearsal import tools
from rehearsal.project import Project, read_model

from support import ROOT


def megabytes(image):
    return int(output_of("du", "--summarize", "--block-size=MB", image.root).partition("MB")[0])


def test_the_image_is_small_and_has_no_compiler(builder):
    image = builder.image("final")
    base, whole = megabytes(builder.base), megabytes(image)
    print(f"The image takes {whole} MB, of which its base takes {base} MB.")
    assert whole - base < 100
    assert not image.path("/usr/bin/cc").is_symlink()


@tools.needs_compose
def test_the_image_runs_the_compose_file_as_its_user(builder, tmp_path):
    images = {"rowfleet": builder.image("final")}
    with Project(read_model(tools.DEPLOY), images, tmp_path) as project:
        trainer = project["trainer0"]
        trainer.attached = True
        project.up()
        project.until(lambda: trainer.exit_code is not None)
        assert trainer.exit_code == 0 and "link AUC" in trainer.output
        assert project.exec("server0", "id", "-un") == (0, "rowfleet\n")
        assert project.exec("server0", "rowfleet", "--version")[1].startswith("rowfleet ")
        for command in ["verify"], ["checkpoint", "save"]:
            fleet = "--config=/etc/rowfleet/fleet.yaml"
            code, output = project.exec("server0", "rowfleet", *command, fleet)
            assert code == 0, output


def test_a_project_builds_against_the_packages_alone(builder):
    machine = builder.copy_of(builder.base, "machine")
    copy(builder.image("build").path("dist"), machine.path("packages"))
    for name in "tests/install", "examples/plugin.cc":
        copy(ROOT / name, machine.path(name))
    machine.run(
        "apt-get update"
        " && apt-get install --yes --no-install-recommends /packages/*.deb g++ cmake make"
        " && cmake -S tests/install -B consumer && cmake --build consumer && consumer/consumer"
    )
