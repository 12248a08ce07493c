"""Real dbt without its seconds of start-up: a server loads it once, and forks for each call.

dbt's own Python runs this file, as `serve SOCKET` or as `call SOCKET ARGUMENTS...`. The fork gets the caller's
arguments, environment, folder, output and interrupts.
"""

import gc
import json
import os
import signal
import socket
import sys


def call(address, arguments):
    with socket.socket(socket.AF_UNIX) as server:
        server.connect(address)
        socket.send_fds(server, [b"!"], [0, 1, 2])
        server.sendall(json.dumps([arguments, dict(os.environ), os.getcwd()]).encode() + b"\n")
        answers = server.makefile()
        fork = int(answers.readline())
        signal.signal(signal.SIGINT, lambda number, frame: os.kill(fork, number))
        sys.exit(int(answers.readline()))


def serve(address):
    """The current folder holds a project, whose parsing loads what dbt loads late."""
    gc.disable()
    from dbt.cli.main import cli, dbtRunner
    from dbt_common.events.functions import reset_metadata_vars
    from dbt_common.tests import enable_test_caching

    # dbt then remembers what it made of each macro's text.
    enable_test_caching()
    for _ in ("in full", "in part"):
        assert dbtRunner().invoke(["parse"]).success
    reset_metadata_vars()
    signal.signal(signal.SIGCHLD, lambda number, frame: os.wait())
    with socket.create_server(address, family=socket.AF_UNIX) as server:
        while True:
            caller, _ = server.accept()
            with caller:
                if not os.fork():
                    answer(caller, cli)


def answer(caller, cli):
    code = 2
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        signal.signal(signal.SIGINT, signal.default_int_handler)
        for number, descriptor in enumerate(socket.recv_fds(caller, 1, 3)[1]):
            os.dup2(descriptor, number)
        arguments, environment, folder = json.loads(caller.makefile().readline())
        caller.sendall(b"%d\n" % os.getpid())
        os.environ.clear()
        os.environ.update(environment)
        os.chdir(folder)
        sys.argv = ["dbt", *arguments]
        cli()
    except SystemExit as ended:
        code = ended.code or 0
    finally:
        try:
            sys.stdout.flush()
            caller.sendall(b"%d\n" % code)
        finally:
            os._exit(0)


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        serve(sys.argv[2])
    else:
        call(sys.argv[2], sys.argv[3:])
