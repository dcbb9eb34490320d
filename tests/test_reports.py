import csv

from markdown_it import MarkdownIt

from reports.documents import as_csv, as_markdown, as_text
from reports.overview import DatasetNote, Overview, results_table


def overview(scores, name="mine", model="t5", seeds=3):
    common = {"dataset": name, "model": model, "split": "test", "metric": "entity_f1"}
    records = [
        {**common, "strategy": strategy, "seed": seed, "precision": f1, "recall": f1, "f1": f1}
        for strategy, values in scores.items()
        for seed, f1 in enumerate(values)
    ]
    rows = [{"model": model, "strategy": strategy} for strategy in scores]
    notes = [DatasetNote(name, "ner", ["entity_f1"])]
    results = results_table(records, [])
    return Overview(name, "test", seeds, rows, notes, results, 9, {"Failed": [name]})


def test_cells_give_the_sample_deviation_and_mark_what_is_incomplete():
    shown = overview({"main": [60.0, 62.0, 64.0], "easy>main": [70.0], "hard": []})
    assert [" ".join(line.split()) for line in as_text(shown).splitlines()[2:]] == [
        "t5 main 62.00 ± 2.00",
        "t5 easy>main 70.00 (1 of 3 seeds)",
        "t5 hard –",
    ]
    assert "4 of 9 planned runs" in as_markdown(shown)


def test_only_the_cells_with_a_caveat_are_marked():
    shown = overview({"main": [1.0], "hard": [2.0]}, seeds=1)
    shown.caveats = {("mine", "t5", "hard"): ["it is a subset"]}
    assert [line[-4:] for line in as_text(shown).splitlines()[2:4]] == ["1.00", "00 †"]
    assert "mine: it is a subset." in as_markdown(shown)


def test_names_stay_text():
    name = "=a|b <script>*x*</script> [y](z) _u_ `c`"
    shown = overview({"easy>main": [1.0]}, name=name, model="@model")
    page = MarkdownIt("commonmark").enable("table").render(as_markdown(shown))
    assert page.count(name.replace("<", "&lt;").replace(">", "&gt;")) == 3
    (row,) = csv.DictReader(as_csv(shown).splitlines())
    assert (row["dataset"], row["model"]) == (f"'{name}", "'@model")
