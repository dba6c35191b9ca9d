"""Hosts on a network of their own, made of Linux namespaces.

One process holds a private mount namespace and the network namespace of the bridge. Every command
runs inside those, so the machine's own links and mounts never change, and a kill leaves nothing.
"""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

HOLD = "mount -n -t tmpfs none /run && echo ready && exec cat"
HIDE = 'hostname "$1" && mount -n -t tmpfs none "$2" && shift 2 && exec "$@"'


class Network:
    def __init__(self, holder, stack):
        for kind in ("net", "mnt"):
            own, held = (Path(f"/proc/{pid}/ns/{kind}").readlink() for pid in ("self", holder.pid))
            assert own != held
        self._inside = ["nsenter", f"--target={holder.pid}", "--net", "--mount"]
        self._stack, self.addresses = stack, {}

    def ip(self, words):
        command = [*self._inside, "ip", *words.split()]
        subprocess.run(command, check=True, capture_output=True, text=True)

    def add_host(self, name):
        self.addresses[name] = address = f"192.0.2.{len(self.addresses) + 1}"
        self.ip(f"netns add {name}")
        self.ip(f"link add to-{name} type veth peer name eth0 netns {name}")
        self.ip(f"link set to-{name} master switch up")
        self.ip(f"-netns {name} address add {address}/24 dev eth0")
        for link in ("eth0", "lo"):
            self.ip(f"-netns {name} link set {link} up")

    def cut(self, host):
        """Its packets vanish, and nothing tells it so."""
        self.ip(f"link set to-{host} nomaster")

    def mend(self, host):
        self.ip(f"link set to-{host} master switch")

    def start(self, host, *command, cwd, env, log, hidden=None):
        """Starts a program on the host, for which the folder `hidden` is empty."""
        words = [*self._inside, "ip", "netns", "exec", host, "env", f"--chdir={cwd}"]
        if hidden:
            words += ["unshare", "--uts", "--mount", "sh", "-c", HIDE, "sh", host, hidden]
        with log.open("w") as output:
            process = subprocess.Popen([*words, *command], env=env, stdout=output, stderr=output)
        self._stack.enter_context(process)
        self._stack.callback(process.kill)
        process.output = log.read_text
        return process


@contextmanager
def network(hosts):
    """Skips the test where namespaces cannot be made."""
    if missing := [one for one in ("ip", "unshare", "nsenter") if not shutil.which(one)]:
        pytest.skip(f"no {missing[0]} here; it comes with iproute2 or util-linux")
    command = ["unshare", "--net", "--mount", "--propagation=private", "sh", "-c", HOLD]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with ExitStack() as stack:
        holder = subprocess.Popen(command, stderr=subprocess.STDOUT, text=True, **pipes)
        stack.enter_context(holder)
        if (said := holder.stdout.readline().strip()) != "ready":
            pytest.skip(f"user {os.getuid()} cannot make namespaces here: {said}")
        made = Network(holder, stack)
        try:
            made.ip("link add switch up type bridge")
            for host in hosts:
                made.add_host(host)
        except subprocess.CalledProcessError as error:
            pytest.skip(f"this kernel cannot join namespaces by a bridge: {error.stderr.strip()}")
        yield made
