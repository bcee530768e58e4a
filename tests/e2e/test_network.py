"""A job that contacts another machine. Both machines are network namespaces that the tests make."""

import os
import pty
import subprocess

import pytest
from cluster import SYSTEM_PATH, program
from conftest import BINARY, PYTHON
from test_diagnose import SOURCES, install
from wheels import SEGFAULT

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="making a network of its own takes root")

# It writes a line for each connection, before it closes that.
TRACKER = """
import socket, sys
server = socket.create_server(("", 8000))
open(sys.argv[1], "w").close()
while True:
    with server.accept()[0], open(sys.argv[1], "a") as log:
        log.write("called\\n")
"""

# The first process of the job's machine, which has no other network. All ends when the tests close its input.
NETWORK = """
mount --bind hosts /etc/hosts
ip link set lo up
unshare --net "$0" -c "$1" calls &
until [ -e calls ]; do kill -0 $!; sleep 0.05; done
ip link add near type veth peer name far netns $!
ip address add 10.77.0.1/24 dev near
ip link set near up
nsenter --net=/proc/$!/ns/net sh -c 'ip address add 10.77.0.2/24 dev far; ip link set far up'
echo started
read -r _
"""
UPLOAD = "import socket; socket.create_connection(('tracker.test', 8000)).recv(1)"


@pytest.fixture
def calls(project):
    """Puts the project's commands on a machine that can reach only the tracker, and counts its calls."""
    project.write("hosts", "127.0.0.1 localhost\n10.77.0.2 tracker.test\n")
    namespaces = ["--net", "--mount", "--pid", "--mount-proc", "--fork", "--kill-child"]
    with subprocess.Popen(
        [program("unshare"), *namespaces, "bash", "-ec", NETWORK, PYTHON, TRACKER],
        cwd=project.folder,
        env={"PATH": SYSTEM_PATH},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as machine:
        assert machine.stdout.readline() == b"started\n"
        inside = [
            f"--net=/proc/{machine.pid}/ns/net",
            f"--mount=/proc/{machine.pid}/ns/mnt",
            f"--pid=/proc/{machine.pid}/ns/pid_for_children",
        ]
        project.program = [program("nsenter"), *inside, f"--wdns={project.folder}", BINARY]
        yield lambda: len((project.folder / "calls").read_text().splitlines())


@pytest.mark.parametrize(
    ("flags", "name"),
    [
        ([], "tracker.test:8000"),
        (["--no-trace"], "tracker.test:8000"),
        (["--jobs", "3"], "tracker.test:8000"),
        (["--in-place"], "10.77.0.2:8000"),
    ],
)
def test_without_a_terminal_the_job_runs_once_and_the_machine_and_the_flag_are_named(
    project, calls, flags, name
):
    refusal = project.run("run", "--trials", 4, *flags, "--", PYTHON, "-c", UPLOAD, code=2).stderr
    assert f"the job contacts {name}" in refusal
    assert "--network" in refusal
    # With several at once, the others are stopped first, and the first trial may not have got that far.
    assert calls() == 1 or ("--jobs" in flags and calls() == 0)
    before = calls()
    project.run("resume", code=2)
    assert calls() == before
    assert project.run("resume", "--network", "--json").cell()["trials"] == 4


@pytest.mark.parametrize(("answer", "code", "runs"), [("y", 0, 3), ("", 2, 1)])
def test_on_a_terminal_the_user_is_asked_once(project, calls, answer, code, runs):
    ours, theirs = pty.openpty()
    os.write(ours, f"{answer}\n".encode())
    result = project.run("run", "--trials", 3, "--", PYTHON, "-c", UPLOAD, stdin=theirs, code=code)
    assert result.stderr.count("The job contacts tracker.test:8000.") == 1
    assert calls() == runs


def test_a_diagnosis_stops_before_an_upload_that_only_a_passing_trial_makes(project, calls):
    project.releases("front", ["", "", SEGFAULT])
    install(project, "front==1.2")
    project.write("job.py", f"import front\n{UPLOAD}\n")
    refusal = project.run(
        "diagnose", *SOURCES, "--quick", "--skip", "explain,reduce", "--", "python", "job.py", code=2
    ).stderr
    assert refusal.count("the job contacts tracker.test:8000") == 1
    assert calls() == 0
    assert project.run("resume", "--network", "--json").answer["first_bad"] == {"front": "1.2"}
    assert calls() > 0


def test_a_proxy_on_this_machine_stands_for_other_machines(project, calls):
    job = "import socket; socket.socket().connect_ex(('127.0.0.1', 3128))"
    project.run("run", "--trials", 2, "--", PYTHON, "-c", job)
    proxy = {"HTTPS_PROXY": "http://127.0.0.1:3128"}
    assert (
        "through the proxy at 127.0.0.1:3128"
        in project.run("run", "--trials", 2, "--", PYTHON, "-c", job, env=proxy, code=2).stderr
    )


def test_this_machines_own_address_is_no_other_machine(project, calls):
    job = "import socket; own = socket.create_server(('10.77.0.1', 0))\n"
    job += "socket.create_connection(own.getsockname())"
    assert project.run("run", "--json", "--trials", 2, "--", PYTHON, "-c", job).cell()["trials"] == 2


@pytest.mark.parametrize("flags", [[], ["--no-isolation"]])
def test_a_reduced_script_keeps_the_line_that_points_it_at_another_host(project, calls, flags):
    project.write(
        "library/client.py",
        f"""
        import os, socket
        def upload():
            try:
                socket.create_connection((os.environ.get("HOST", "tracker.test"), 8000))
            except OSError:
                {SEGFAULT}
            {SEGFAULT}
        """,
    )
    project.write(
        "a.py", "import os, client\nos.environ['HOST'] = 'staging.test'\nprint(1)\nclient.upload()\n"
    )
    result = project.run(
        "reduce",
        "--json",
        *flags,
        "--",
        PYTHON,
        "-S",
        "a.py",
        env={"PYTHONPATH": str(project.folder / "library")},
    )
    assert "staging.test" in result.json["reduction"]["script"]
    assert "print" not in result.json["reduction"]["script"]
    assert calls() == 0
