from datetime import datetime

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from detect import LesionError
from detect.api.trial import Trial
from detect.core.results import results_in
from tests.support import write


def record(name, percent, lesions=None, rust_share=1.0, **more):
    """A row of photos.csv, or with `leaf` one of leaves.csv."""
    lesions = lesions if lesions is not None or percent is None else int(percent > 0)
    return {
        "filename": name,
        "lesions": lesions,
        "percent_leaf_area": percent,
        "percent_leaf_area(rust)": percent and percent * rust_share,
        "percent_leaf_area(<b>miner)": percent and percent * (1 - rust_share),
        "leaves": 1,
        "note": "",
        "taken": None,
        **more,
    }


class Run:
    """The results of a trial whose tables are given as text."""

    def __init__(self, folder, photos, plots=None, reference=None, leaves=(), **options):
        self.out = folder / "out"
        self.trial = Trial(
            [photo["filename"] for photo in photos],
            plots and write(folder / "p.csv", plots),
            reference and write(folder / "r.csv", reference),
        )
        with results_in(self.out, "measurements") as claim:
            self.trial.reserve(claim)
            self.results = self.trial.write(photos, leaves, claim, **options)

    def __getitem__(self, table):
        return pd.read_csv(self.out / f"{table}.csv")


def curves(tmp_path, **percents_by_day):
    """Plots with a photo on each day of July that they name, dated by its EXIF."""
    photos = [
        record(f"{plot}/{day}.jpg", percent, taken=datetime(2026, 7, day, 9))
        for plot, percents in percents_by_day.items()
        for day, percent in percents.items()
    ]
    table = "plot,treatment\n" + "\n".join(f"{plot},x" for plot in percents_by_day)
    return Run(tmp_path, photos, table)


def worked_trial(photos_a_visit=3):
    """Three treatments in four blocks, whose plot numbers start again; 7, 14 and 28 days."""
    rng, rows = np.random.default_rng(0), []
    for block in ("I", "II", "III", "IV"):
        for plot, treatment in enumerate(("Control", "=Copper", "Low dose"), 1):
            for day in (7, 14, 28):
                for _ in range(photos_a_visit):
                    lesions = int(rng.poisson(day / 7 / plot))
                    rows.append(
                        {
                            "filename": f"{len(rows)}.jpg",
                            "plot": plot,
                            "treatment": treatment,
                            "block": block,
                            "dai": day,
                            "camera": rng.choice(["A", "B"]),
                            "count": lesions,
                            "percent": round(lesions * rng.uniform(1, 3), 3),
                            "share": rng.uniform(),
                        }
                    )
    frame = pd.DataFrame(rows)
    photos = [record(row["filename"], row["percent"], row["count"], row["share"]) for row in rows]
    return frame, photos, frame.iloc[:, :6].to_csv(index=False)


def test_a_worked_trial_equals_what_pandas_computes(tmp_path):
    frame, photos, table = worked_trial()
    run = Run(tmp_path, photos, table)
    frame = frame.assign(ill=100 * (frame["count"] > 0), rust=frame["percent"] * frame["share"])
    means = run["treatments"].assign(treatment=lambda rows: rows["treatment"].str.lstrip("'"))
    for column, measure, area in [
        ("percent", "mean_severity_percent", "audpc"),
        ("count", "mean_lesions", "audpc_lesions"),
        ("ill", "incidence_percent", "audpc_incidence"),
        ("rust", "mean_severity_percent(rust)", "audpc(rust)"),
    ]:
        by_plot = frame.pivot_table(column, ["treatment", "block"], "dai")
        by_plot[0] = 7 * (by_plot[7] + by_plot[14]) / 2 + 14 * (by_plot[14] + by_plot[28]) / 2
        ours = means[means["measure"].isin([measure, area])].fillna({"dai": 0})
        assert len(ours) == 12
        for row in ours.itertuples():
            values = by_plot.loc[row.treatment, row.dai]
            assert (row.mean, row.standard_error) == pytest.approx(
                (values.mean(), values.sem()), abs=1e-4
            )
            assert (row.plots, row.photos) == (4, 12 if row.dai else 36)
        assert sorted(run["audpc"][area]) == pytest.approx(sorted(by_plot[0]), abs=1e-4)
    assert run.trial.columns == ["plot", "treatment", "date", "dai", "block", "camera"]
    for name in ("plots", "audpc"):
        assert set(run[name]["block"]) == {"I", "II", "III", "IV"} and "camera" not in run[name]
    assert (run.out / "figures/progress.pdf").exists()


@pytest.mark.parametrize("missed", [1, 11, 21])
@pytest.mark.parametrize("has_photo", [False, True])
def test_a_plot_that_missed_an_assessment_gets_no_audpc(missed, has_photo, tmp_path):
    whole = {1: 2.0, 11: 8.0, 21: 16.0}
    partial = {day: percent for day, percent in whole.items() if day != missed}
    run = curves(tmp_path, A=whole, B=partial | ({missed: None} if has_photo else {}))
    first, second = run["audpc"].itertuples()
    assert (first.audpc, first.audpc_per_day, first.audpc_incidence) == (170, 8.5, 2000)
    assert np.isnan([second.audpc, second.audpc_per_day, second.audpc_lesions]).all()
    assert second.note == f"not assessed on 2026-07-{missed:02}"
    assert run["treatments"].set_index("measure").loc["audpc", ["mean", "plots"]].tolist() == [
        170,
        1,
    ]
    assert f"B: {second.note}" in run.results.page.read_text()


def test_plots_are_compared_over_one_span(tmp_path):
    """Each assessment took two days, and one plot was looked at once more."""
    run = curves(tmp_path, A={1: 1, 15: 15}, B={2: 2, 16: 16}, C={2: 2, 15: 15, 30: 30})
    areas = run["audpc"]
    assert areas["audpc"].tolist() == [13 * (2 + 15) / 2] * 3
    assert {*areas["first_date"], *areas["last_date"]} == {"2026-07-02", "2026-07-15"}
    assert run["treatments"].query("measure == 'mean_lesions'")["plots"].tolist() == [3, 3, 1]


def test_each_trial_has_its_own_span(tmp_path):
    photos = [record(f"{number}.jpg", 10) for number in range(4)]
    table = "file,plot,site,dai\n0,1,north,0\n1,1,north,10\n2,1,south,20\n3,1,south,25"
    assert Run(tmp_path, photos, table)["audpc"]["audpc"].tolist() == [100, 50]


def test_a_photo_that_was_not_assessed_is_no_healthy_leaf(tmp_path):
    photos = [record("A/1.jpg", 4), record("A/2.jpg", 2), record("A/wall.jpg", None)]
    photos.append(record("A/odd.jpg", 0, unfamiliar=True))
    [plot] = Run(tmp_path, photos, "plot,treatment\nA,x")["plots"].itertuples()
    assert (plot.leaves, plot.incidence_percent, plot.mean_severity_percent) == (2, 100, 3)
    assert (plot.photos, plot.photos_left_out) == (2, 2)


def test_a_trial_of_unfamiliar_photos_keeps_its_healthy_leaves(tmp_path):
    photos = [record(f"A/{percent}.jpg", percent, unfamiliar=True) for percent in (0, 4)]
    run = Run(tmp_path, photos, "plot,treatment\nA,x")
    assert run["plots"]["incidence_percent"].tolist() == [50]
    assert "unlike the model" in run.results.page.read_text()


def test_leaves_on_one_sheet_belong_to_their_own_plots(tmp_path):
    photos = [record("1.jpg", 4, leaves=3), record("2.jpg", 50, leaves=2)]
    leaves = [record("1.jpg", 2 * leaf, leaf=leaf) for leaf in (1, 2, 3)]
    leaves += [record("2.jpg", 50, leaf=leaf) for leaf in (1, 2)]  # two leaves touched
    rows = [
        f"{sheet}.jpg,{leaf},{plot},x" for sheet in (1, 2) for leaf, plot in enumerate("ABA", 1)
    ]
    run = Run(tmp_path, photos, "\n".join(["file,leaf,plot,treatment", *rows]), leaves=leaves)
    assert run["plots"][["plot", "leaves", "mean_severity_percent"]].values.tolist() == [
        ["A", 2, 4],
        ["B", 1, 4],
    ]
    assert run.trial.place(photos[0]) == {"plot": None, "treatment": "x", "date": None}
    assert (
        "numbers 3 leaves and the photo has 2, so it is in no plot" in run.results.page.read_text()
    )
    assert (run.out / "figures/treatments.pdf").exists()  # one date has a dot plot


def test_agreement_leaves_out_copies_of_training_photos(tmp_path):
    photos = [record(f"{percent}.jpg", percent) for percent in (1, 2, 3, 40)]
    reference = "file,severity\n1,2\n2,3\n3,4\n40,40"
    run = Run(tmp_path, photos, reference=reference, trained_on={"40.jpg"})
    [result] = run.results.agreement
    assert (result.photos, result.bias, result.concordance) == (3, -1, pytest.approx(4 / 7))
    assert run.results.training_copies == ("40.jpg",)
    assert "copies of training photos: 1 photo" in run.results.page.read_text()
    assert Run(tmp_path, photos, reference=reference).results.agreement[0].photos == 4


def test_a_result_never_takes_the_place_of_a_table(tmp_path):
    trial = Trial(["A/1.jpg"], write(tmp_path / "plots.csv", "plot,treatment\nA,x"))
    with pytest.raises(LesionError, match="plots.csv: would be overwritten"):
        trial.check_folder(tmp_path)


def test_the_page_of_5000_photos_stands_alone_and_opens_quickly(tmp_path, new_page):
    frame, photos, table = worked_trial(139)
    photos[7] |= {"note": "<i>cut</i> by the edge"}
    photos[9] = record("9.jpg", None, note="no leaf")
    Image.new("RGB", (640, 480), "green").save(tmp_path / "overlay.jpg")
    overlays = dict.fromkeys(frame["filename"], tmp_path / "overlay.jpg")
    reference = frame[["filename", "percent"]].to_csv(index=False)
    run = Run(tmp_path, photos, table, reference, overlays=overlays)
    alone = write(tmp_path / "elsewhere/report.html", run.results.page.read_bytes())
    page = new_page(alone.as_uri(), viewport={"width": 375, "height": 700})
    metrics = page.context.new_cdp_session(page).send
    metrics("Performance.enable")
    page.reload()
    spent = {row["name"]: row["value"] for row in metrics("Performance.getMetrics")["metrics"]}
    assert 0 < spent["ProcessTime"] < 3  # CPU seconds, which other tests running don't lengthen
    assert page.evaluate("[...document.images].every((image) => image.naturalWidth)")
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert "over 5,003 of 5,004 photos" in page.inner_text("#summary")
    worst = frame.loc[frame["percent"].idxmax(), "filename"]
    assert page.locator("figcaption a").all_inner_texts()[:3] == ["9.jpg", "7.jpg", worst]
    assert page.locator("figcaption .flag").nth(1).inner_text() == "<i>cut</i> by the edge"
    values = frame.query("treatment == 'Control' and dai == 28").groupby("block")["percent"].mean()
    assert f"{values.mean():.2f} ± {values.sem():.2f}\nn = 4, 556 photos" in page.inner_text(
        ".means"
    )
    assert "Leaf area diseased, %: <b>miner" in page.locator("h3").all_inner_texts()
