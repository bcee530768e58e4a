"""No secret is stored or packed, and none changes a result."""

import zipfile
from pathlib import Path

from conftest import PYTHON
from wheels import SEGFAULT

FORMS = (Path(__file__).parent / "secret_forms.txt").read_text().splitlines()
MARK = b"4Xw71planted"


def written(value):
    return "".join(form.replace("@", value.format(number), 1) + "\n" for number, form in enumerate(FORMS))


def interrupted_bisect(project, text):
    project.write("settings.txt", text)
    project.write(
        "job.py", f"import sys\nprint(open('settings.txt').read(), file=sys.stderr)\nimport widget\n{text!r}"
    )
    project.write(".env", text)
    workload = {"script": "job.py", "files": ["settings.txt", ".env"]}
    recipe = project.recipe("", matrix={"widget": "1.0..1.3"})
    recipe.write_text(recipe.read_text().replace('"code": ""', str(workload).replace("'", '"')[1:-1]))
    ends = ["--good", "widget=1.0", "--bad", "widget=1.3"]
    project.run("bisect", recipe, *ends, "--quick", "--budget", 2, code=1)
    return project.run("resume", "--budget", 500, "--json").answer


def test_no_form_of_secret_is_stored_or_packed_and_the_answer_is_the_same(project):
    assert len(FORMS) >= 40
    project.releases("widget", ["", "", SEGFAULT, SEGFAULT])
    plain = interrupted_bisect(project, "nothing = 1\n")
    secret = interrupted_bisect(project, written("Zq{}" + MARK.decode()))
    assert (
        (secret["status"], secret["first_bad"])
        == (plain["status"], plain["first_bad"])
        == ("found", {"widget": "1.2"})
    )
    packing = project.run("report", "--bundle", "out.zip")
    assert "HF_TOKEN" in packing.stdout
    with zipfile.ZipFile(project.folder / "out.zip") as bundle:
        assert "workload/.env" not in bundle.namelist()
        files = {name: bundle.read(name) for name in bundle.namelist()}
    files.update({path: path.read_bytes() for path in project.results.rglob("*") if path.is_file()})
    assert {name: line[-80:] for name, content in files.items() for line in content.split(MARK)[:-1]} == {}


def test_a_message_meets_expect_although_part_of_it_is_masked(project):
    job = [
        PYTHON,
        "-c",
        "import sys; raise ValueError('refused ' + sys.argv[2])",
        "--api-key",
        "Zq81planted77",
    ]
    result = project.run(
        "run", "--json", "--trials", 3, "--expect", r"message=refused Zq\d", "--", *job, code=None
    )
    assert result.json["cells"][0]["hits"] == 3
    assert "planted77" not in result.stdout


def test_a_report_names_what_was_masked_and_what_still_looks_like_a_secret(project):
    words = "password=Zq81planted77 k9Qx2LmZ7vB4nR8tY1wE5sD3"
    words += " 9f86d081884c7d659a2feaa0c55ad015 Float32ArrayToUtf8Converter"
    project.write("said.txt", words + "\n")
    project.run("run", "--trials", 1, "--", "sh", "-c", "cat said.txt >&2; kill -SEGV $$", code=None)
    assert project.run("report").stderr == (
        "Masked as secrets: PASSWORD.\n"
        "Not masked, but random enough to be a secret: k9Qx2L... in the report. Check before you post.\n"
    )
