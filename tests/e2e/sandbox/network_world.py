"""Builds a small closed network, then runs a command as one of its hosts.

Start it in new user, network and mount namespaces. It is then the host, joined by a cable to a second namespace
that holds every other address. Each of them answers on TCP with the address that was dialled.
"""

import os
import socket
import subprocess
import sys
import threading

HOST, ROUTER, RESOLVER = "198.51.100.2", "198.51.100.1", "127.0.0.53"
OTHERS = ["203.0.113.10", "10.9.0.1", "10.8.0.1", "192.168.9.1", "169.254.9.9"]


def ip(*commands):
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


def answer_calls(listener):
    while True:
        with listener.accept()[0] as connection:
            connection.sendall(connection.getsockname()[0].encode())


def answer_names(resolver):
    """Every name has the first of OTHERS as its address."""
    record = b"\xc0\x0c\0\1\0\1\0\0\0\1\0\4" + socket.inet_aton(OTHERS[0])
    while True:
        query, client = resolver.recvfrom(512)
        question = query[12 : query.index(b"\0", 12) + 5]
        resolver.sendto(query[:2] + b"\x81\x80\0\1\0\1\0\0\0\0" + question + record, client)


def serve(ports):
    for port in ports:
        threading.Thread(target=answer_calls, args=[socket.create_server(("", port))]).start()


def start(*command):
    """Starts a part, and waits for its first line."""
    part = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
    assert part.stdout.readline()
    return part


def be_the_others():
    print(flush=True)
    input()  # Until the cable is there.
    addresses = [f"address add {address} dev lo" for address in OTHERS]
    ip("link set lo up", *addresses, f"address add {ROUTER}/24 dev far", "link set far up")
    serve([7000])
    print(flush=True)


def be_the_host(folder, command):
    os.environ["PATH"] += ":/usr/sbin:/sbin"
    others = start("unshare", "--net", sys.executable, __file__, "others")
    ip("link set lo up", f"link add near type veth peer name far netns {others.pid}")
    ip(f"address add {HOST}/24 dev near", "link set near up", f"route add default via {ROUTER}")
    others.stdin.write(b"\n")
    assert others.stdout.readline()
    start(sys.executable, __file__, "services")
    with open(f"{folder}/resolv.conf", "w") as file:
        file.write(f"nameserver {RESOLVER}\n")
    subprocess.run(["mount", "--bind", file.name, "/etc/resolv.conf"], check=True)
    os.execvp("setpriv", ["setpriv", "--inh-caps=-all", "--ambient-caps=-all", *command])


if sys.argv[1] == "others":
    be_the_others()
elif sys.argv[1] == "services":
    resolver = socket.socket(type=socket.SOCK_DGRAM)
    resolver.bind((RESOLVER, 53))
    serve([7000, 7001])
    print(flush=True)
    answer_names(resolver)
else:
    be_the_host(sys.argv[1], sys.argv[2:])
