"""The shipped recipes, on real wheels from the user's index. An index that can't be reached fails these."""

import pytest

pytestmark = pytest.mark.index


def test_the_tensorstore_race_is_bisected_as_one_bug(project):
    result = project.run("bisect", "checkpoint-save-loop", "--confidence", "0.999", "--json")
    answer = result.answer
    assert (answer["last_good"], answer["first_bad"]) == (
        {"tensorstore": "0.1.14"},
        {"tensorstore": "0.1.15"},
    )
    assert answer["confidence"] >= 0.999
    assert result.json["signatures"][0]["target"]


def test_a_jax_point_aborts_in_its_check(project):
    result = project.run(
        "run", "ordered-callback", "--set", "jaxlib=0.4.27", "--trials", "1", "--json", code=1
    )
    assert result.json["signatures"][0]["signal"] == "SIGABRT"
    assert "Check failed" in result.json["signatures"][0]["message"]


def test_a_tensorflow_point_trains_under_mirrored_strategy(project):
    result = project.run("run", "mirrored-conv", "--set", "tensorflow-cpu=2.8.1", "--trials", "1", "--json")
    assert [cell["outcomes"] for cell in result.json["cells"]] == [{"pass": 1}]
