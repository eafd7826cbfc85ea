"""The monitoring override, with Debian's Prometheus in place of its image, and without Grafana."""

import json

from rehearsal import tools
from rehearsal.image import borrowed_image, stand_in_image
from rehearsal.project import Project, read_model

from support import ROOT


@tools.needs_compose
def test_every_panel_has_something_to_show(tmp_path):
    model = read_model(tools.DEPLOY, "monitoring")
    del model["services"]["grafana"]
    flags = "--config.file=/etc/prometheus/prometheus.yml", "--storage.tsdb.path=/prometheus"
    model["services"]["prometheus"]["command"] = ["prometheus", *flags]
    images = {
        "rowfleet": stand_in_image(tmp_path / "ours", tools.ROWFLEET, tools.TRAINER),
        "prometheus": borrowed_image(tmp_path / "its", ROOT / "build/servers/usr/bin/prometheus"),
    }

    def series(query):
        url = "http://prometheus:9090/api/v1/query"
        code, reply = project.exec(
            "server0", "curl", "-s", "--data-urlencode", f"query={query}", url
        )
        return json.loads(reply)["data"]["result"] if code == 0 and reply[0] == "{" else []

    with Project(model, images, tmp_path) as project:
        project.up()
        project.until(lambda: project["trainer0"].exit_code == 0)
        project.until(lambda: len(series("count_over_time(rowfleet_rows_total[1m]) > 2")) > 0)
        assert [one["value"][1] for one in series("up")] == ["1"] * 4
        panels = json.loads((tools.DEPLOY / "monitoring/dashboard.json").read_text())["panels"]
        assert [panel["title"] for panel in panels if not series(panel["targets"][0]["expr"])] == []
