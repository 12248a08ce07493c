"""`make demo`: the example DAG, through Airflow, on real flights."""


def test_the_demo_shows_the_datas_own_faults(demo):
    rows = {}
    for block in demo.output.replace("┡", "├").split("├")[1:]:
        lines = [line.split("│")[1:-1] for line in block.splitlines() if line.startswith("│")]
        day, *cells = (" ".join(" ".join(column).split()) for column in zip(*lines, strict=True))
        rows[day] = cells

    assert {day: cells[:3] for day, cells in rows.items()} == {
        "2013-02-07": ["24 of 24 hours", "published, 932 rows", "2013-02-07, normal"],
        "2013-02-08": ["24 of 24 hours", "published, 930 rows", "2013-02-08, warning"],
        "2013-02-12": ["24 of 24 hours", "blocked", "2013-02-11, degraded"],
        "2013-02-21": ["23 of 24 hours", "published, 961 rows", "2013-02-21, degraded"],
        "2013-03-10": ["23 of 23 hours", "published, 908 rows", "2013-03-10, normal"],
    }
    assert "found 458" in rows["2013-02-08"][3] and "usual 912.5" in rows["2013-02-08"][3]
    assert "peak_wind = 1,048" in rows["2013-02-12"][3]
    assert "2013-02-21T05" in rows["2013-02-21"][3]
    assert "DEFERRED" in (demo.home / "demo.log").read_text()
