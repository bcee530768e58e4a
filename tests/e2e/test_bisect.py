"""`bisect` along one axis, with real uv, real wheels and real crashes."""

import pytest
from wheels import SEGFAULT, every_nth

ENDS = ["--good", "lib=1.0", "--bad", "lib=1.7"]
CHECK = "import os; os.write(2, b'F0101 00:00:00.000000 1 x.cc:1] Check failed: n > 0\\n'); os.abort()"
OTHER_SEGFAULT = "import ctypes; ctypes.CFUNCTYPE(None)(8)()"


def bisect(project, codes, *flags, ends=ENDS, code=0, **recipe):
    project.releases("lib", codes)
    return project.run("bisect", project.recipe("import lib", **recipe), *ends, *flags, "--json", code=code)


def versions(points):
    return [point["lib"] for point in points]


def test_a_sure_crash_is_found_and_checked_untraced(project):
    result = bisect(project, [""] * 3 + [SEGFAULT] * 5)
    answer = result.answer
    assert (answer["status"], answer["culprits"]) == ("found", ["lib"])
    assert (answer["last_good"], answer["first_bad"]) == ({"lib": "1.2"}, {"lib": "1.3"})
    assert answer["confidence"] >= 0.99
    assert answer["pins"] == ["lib<1.3"]
    assert 0 < answer["excluded_rate"] <= 0.05
    assert answer["confirmed"]
    assert answer["edge_known"]["trials"] < 25
    assert "Edge found: lib=1.3 crashes, and lib=1.2 has not." in result.stderr
    assert result.json["signatures"][0]["signal"] == "SIGSEGV"
    assert result.json["signatures"][0]["native_frames"]
    assert any("also crashes without the tracer" in note for note in result.json["notes"])


def test_a_crash_in_one_trial_of_ten_is_found(project):
    result = bisect(project, [""] * 5 + [every_nth(10)] * 3)
    assert (result.answer["status"], result.answer["first_bad"]) == ("found", {"lib": "1.5"})
    assert result.cell(lib="1.4")["outcomes"]["pass"] >= 30


def test_an_excluded_rate_finds_a_rarer_crash_below_a_sure_one(project):
    first = bisect(project, [""] * 3 + [every_nth(40)] + [SEGFAULT] * 4, "--quick").answer
    assert first["excluded_rate"] > 0.025
    assert first["pins"] == []
    assert "--exclude-rate 0.05" in project.run("resume").stdout
    answer = project.run("resume", "--exclude-rate", "5%", "--json").answer
    assert (answer["last_good"], answer["first_bad"]) == ({"lib": "1.2"}, {"lib": "1.3"})
    assert answer["excluded_rate"] <= 0.05


def test_a_good_end_that_is_newer_finds_the_fix(project):
    answer = bisect(
        project, [SEGFAULT] * 5 + [""] * 3, ends=["--good", "lib==1.7", "--bad", "lib==1.0"]
    ).answer
    assert (answer["last_bad"], answer["first_fixed"]) == ({"lib": "1.4"}, {"lib": "1.5"})
    assert (answer["last_good"], answer["first_bad"]) == (None, None)
    assert answer["pins"] == ["lib>=1.5"]


def test_a_release_that_cannot_install_is_searched_around(project):
    project.releases("lib", [""] * 5 + [SEGFAULT] * 3)
    for minor in (3, 6):
        project.wheel("lib", f"1.{minor}", requires=["nowhere"])
    answer = project.run("bisect", project.recipe("import lib"), *ENDS, "--json").answer
    assert (answer["status"], answer["first_bad"]) == ("found", {"lib": "1.5"})


def test_releases_that_cannot_install_or_import_hide_the_edge(project):
    project.releases("lib", [""] * 3 + ["raise ImportError('no')", ""] + [SEGFAULT] * 3)
    project.wheel("lib", "1.4", requires=["nowhere"])
    result = project.run("bisect", project.recipe("import lib"), *ENDS, "--json")
    assert result.answer["status"] == "range"
    assert versions(result.answer["candidates"]) == ["1.3", "1.4", "1.5"]
    assert result.answer["last_good"] == {"lib": "1.2"}
    assert list(result.cell(lib="1.3")["outcomes"]) == ["error"]
    assert list(result.cell(lib="1.4")["outcomes"]) == ["unbuildable"]


def test_a_hang_is_bisected(project):
    codes = [""] * 2 + ["import time; time.sleep(1000)"] * 2
    result = bisect(project, codes, "--timeout", "2s", ends=["--good", "lib=1.0", "--bad", "lib=1.3"])
    assert result.answer["first_bad"] == {"lib": "1.2"}
    assert result.json["signatures"][0]["kind"] == "hang"
    assert not result.json["signatures"][0]["signal"]


def test_no_crash_at_all_states_the_rate_it_excludes(project):
    result = bisect(project, [""] * 8, "--min-rate", "0.2", code=1)
    assert result.answer["status"] == "not-reproduced"
    assert result.answer["excluded_rate"] <= 0.2
    assert {cell["conditions"]["traced"] for cell in result.json["cells"]} == {True, False}


def test_a_crash_everywhere_has_no_boundary(project):
    answer = bisect(project, [SEGFAULT] * 8, code=1).answer
    assert (answer["status"], answer["last_good"], answer["pins"]) == ("no-boundary", None, [])


def test_nothing_but_errors_gives_no_verdict(project):
    answer = bisect(project, ["raise ImportError('no')"] * 8, code=125).answer
    assert (answer["status"], answer["first_bad"]) == ("inconclusive", None)


def test_a_spent_budget_is_inconclusive_and_resume_goes_on(project):
    first = bisect(project, [""] * 3 + [SEGFAULT] * 5, "--budget", "4", code=1)
    assert first.answer["status"] == "inconclusive"
    assert first.json["trials"] == 4
    assert "1.3" in versions(first.answer["candidates"])
    assert project.run("resume", "--json", code=1).json == first.json
    assert project.run("resume", "--budget", "200", "--json").answer["first_bad"] == {"lib": "1.3"}
    assert project.run("resume", "--confidence", "0.9999", "--json").answer["confidence"] >= 0.9999


@pytest.mark.parametrize("stray", [CHECK, OTHER_SEGFAULT], ids=["check", "segfault"])
def test_another_sure_crash_in_the_middle_is_reported_apart(project, stray):
    codes = [""] + [stray] * 7 + ["", SEGFAULT]
    result = bisect(project, codes, ends=["--good", "lib=1.0", "--bad", "lib=1.9"])
    assert (result.answer["status"], result.answer["first_bad"]) == ("found", {"lib": "1.9"})
    others = [signature for signature in result.json["signatures"] if not signature["target"]]
    assert others
    assert all(cell["hits"] == 0 for cell in result.json["cells"] if cell["point"]["lib"] != "1.9")


def test_a_rare_crash_on_every_release_leaves_the_answer_right(project):
    background = every_nth(12, OTHER_SEGFAULT)
    flaky = f"if os.lseek(_counter, 0, os.SEEK_CUR) % 2: {SEGFAULT}"
    result = bisect(project, [background] * 4 + [background + flaky] * 4, "--confidence", "0.9999")
    assert (result.answer["status"], result.answer["first_bad"]) == ("found", {"lib": "1.4"})
    assert [signature for signature in result.json["signatures"] if not signature["target"]]


def test_a_crash_that_tracing_hides_is_found_untraced(project):
    shy = f"if 'TracerPid:\\t0' in open('/proc/self/status').read(): {SEGFAULT}"
    result = bisect(project, [""] * 3 + [shy] * 5, "--min-rate", "0.3")
    assert result.answer["first_bad"] == {"lib": "1.3"}
    assert any("only without tracing" in note for note in result.json["notes"])


def test_an_error_that_changes_its_wording_is_no_fix(project):
    codes = [""] + ["raise TypeError('not a valid type')"] * 3 + ["raise ValueError('ragged')"] * 4
    ends = ["--good", "lib=1.7", "--bad", "lib=1.1"]
    answer = bisect(project, codes, ends=ends, code=1, expect={"message": "not a valid"}).answer
    assert answer["status"] == "inconclusive"
    assert "No fix was seen" in project.run("report").stdout
    assert (answer["first_fixed"], answer["pins"]) == (None, [])


def test_the_bad_end_alone_finds_a_good_end_and_the_window(project):
    answer = bisect(
        project, [""] * 4 + [SEGFAULT] * 5 + [""] * 3, "--window", ends=["--bad", "lib=1.7"]
    ).answer
    edges = [answer[key]["lib"] for key in ("last_good", "first_bad", "last_bad", "first_fixed")]
    assert edges == ["1.3", "1.4", "1.8", "1.9"]
    assert answer["pins"] == ["lib<1.4", "lib>=1.9"]


def test_a_window_says_when_the_latest_release_still_crashes(project):
    answer = bisect(project, [""] * 3 + [SEGFAULT] * 7, "--window").answer
    assert (answer["first_bad"], answer["first_fixed"], answer["still_in_latest"]) == (
        {"lib": "1.3"},
        None,
        True,
    )


def test_a_window_between_two_clean_ends_is_found(project):
    answer = bisect(project, [""] * 3 + [SEGFAULT] * 2 + [""] * 3, "--window").answer
    assert (answer["first_bad"], answer["last_bad"]) == ({"lib": "1.3"}, {"lib": "1.4"})


def test_amplify_searches_under_the_setting_that_crashes_most(project):
    rare = every_nth(25).replace("__name__ + __version__", "__name__ + __version__ + os.environ['LOAD']")
    crash = f"import os\nif os.environ['LOAD'] == 'high': {SEGFAULT}\n{rare}"
    result = bisect(project, [""] * 3 + [crash] * 5, "--amplify", matrix={"env.LOAD": ["low", "high"]})
    assert result.answer["first_bad"]["lib"] == "1.3"
    notes = " ".join(result.json["notes"])
    assert "Amplified with env.LOAD=high" in notes
    assert "As you run it, the bad end crashed" in notes


def test_amplify_drops_a_setting_that_brings_another_crash(project):
    other = f"import os\nif os.environ['LOAD'] == 'high':\n    {CHECK}\n"
    codes = [""] * 2 + [other] * 3 + [other + every_nth(6)] * 3
    result = bisect(project, codes, "--amplify", "--min-rate", "0.1", matrix={"env.LOAD": ["low", "high"]})
    assert result.answer["first_bad"]["lib"] == "1.5"


def test_a_script_that_hides_an_import_error_makes_no_release_good(project):
    project.releases("lib", ["", "", "raise ImportError('old')", "raise ImportError('old')"] + [SEGFAULT] * 4)
    project.write("run.sh", "python -c 'exit(3)'\npython -c 'import lib' 2>&1 | tee log.txt\n")
    flags = ["--with", "lib", "--no-index", "--find-links", "wheels", "--json"]
    result = project.run("bisect", *ENDS, *flags, "--", "sh", "run.sh")
    assert (result.answer["status"], result.answer["last_good"]) == ("range", {"lib": "1.1"})
    assert versions(result.answer["candidates"]) == ["1.2", "1.3", "1.4"]
    assert any("exits 0 even when" in note for note in result.json["notes"])


def test_a_harmless_crash_of_a_child_hides_nothing(project):
    probe = "import os, signal\nif not os.fork(): os.kill(os.getpid(), signal.SIGILL)\nos.wait()\n"
    answer = bisect(project, [probe] * 6 + [probe + SEGFAULT] * 2).answer
    assert (answer["first_bad"], answer["pins"]) == ({"lib": "1.6"}, ["lib<1.6"])


def test_a_crash_that_stops_once_a_cache_is_warm_gets_no_answer(project):
    cold = f"""
import os
warmth = os.open(os.environ["COUNTERS"] + "/cache", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
os.write(warmth, b".")
if os.lseek(warmth, 0, os.SEEK_CUR) <= 6: {SEGFAULT}
"""
    result = bisect(project, [cold] * 5, "--jobs", 8, ends=["--good", "lib=1.0", "--bad", "lib=1.4"], code=1)
    assert (result.answer["status"], result.answer["first_bad"]) == ("inconclusive", None)
    assert any("stopped crashing" in note and "--reset" in note for note in result.json["notes"])


def test_a_crash_that_comes_back_in_the_newest_release_bounds_the_pin(project):
    codes = ["", SEGFAULT, SEGFAULT, "", "", "", SEGFAULT]
    answer = bisect(project, codes, "--window", ends=["--bad", "lib=1.2", "--good", "lib=1.4"]).answer
    assert answer["pins"] == ["lib<1.1", "lib>=1.3,<1.6"]
    assert answer["latest"]["point"] == {"lib": "1.6"}
    assert answer["latest"]["hits"] > 0
