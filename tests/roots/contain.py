"""Runs inside an image, as root: contain.py PROFILE UID COMMAND...

Becomes the command, with Docker's default capabilities, a seccomp profile in Docker's format, and that user.
"""

import ctypes
import errno
import json
import os
import platform
import pwd
import sys

CAPABILITIES = {
    "CAP_CHOWN": 0,
    "CAP_DAC_OVERRIDE": 1,
    "CAP_FOWNER": 3,
    "CAP_FSETID": 4,
    "CAP_KILL": 5,
    "CAP_SETGID": 6,
    "CAP_SETUID": 7,
    "CAP_SETPCAP": 8,
    "CAP_NET_BIND_SERVICE": 10,
    "CAP_NET_RAW": 13,
    "CAP_SYS_CHROOT": 18,
    "CAP_MKNOD": 27,
    "CAP_AUDIT_WRITE": 29,
    "CAP_SETFCAP": 31,
}
ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
# From seccomp.h and prctl.h.
ALLOW, ERRNO = 0x7FFF0000, 0x00050000
OPERATORS = ["NE", "LT", "LE", "EQ", "GE", "GT", "MASKED_EQ"]
SCMP_FLTATR_CTL_NNP, PR_CAPBSET_DROP = 3, 24


class Comparison(ctypes.Structure):
    _fields_ = [
        ("index", ctypes.c_uint),
        ("op", ctypes.c_int),
        ("a", ctypes.c_uint64),
        ("b", ctypes.c_uint64),
    ]


def applies(rule):
    """A rule's `minKernel` is far older than any Linux that has Landlock."""
    includes, excludes = rule.get("includes", {}), rule.get("excludes", {})
    return (
        ARCHITECTURE in includes.get("arches", [ARCHITECTURE])
        and ARCHITECTURE not in excludes.get("arches", [])
        and CAPABILITIES.keys() >= set(includes.get("caps", []))
        and CAPABILITIES.keys().isdisjoint(excludes.get("caps", []))
    )


def action(name, number):
    return ctypes.c_uint32({"SCMP_ACT_ALLOW": ALLOW, "SCMP_ACT_ERRNO": ERRNO | (number or errno.EPERM)}[name])


def comparison(argument):
    operator = 1 + OPERATORS.index(argument["op"].removeprefix("SCMP_CMP_"))
    return Comparison(argument["index"], operator, argument["value"], argument.get("valueTwo", 0))


def load(profile):
    seccomp = ctypes.CDLL("libseccomp.so.2")
    seccomp.seccomp_init.restype = ctypes.c_void_p
    default = action(profile["defaultAction"], profile.get("defaultErrnoRet"))
    rules = ctypes.c_void_p(seccomp.seccomp_init(default))
    assert seccomp.seccomp_attr_set(rules, SCMP_FLTATR_CTL_NNP, 0) == 0
    for rule in filter(applies, profile["syscalls"]):
        tests = [comparison(argument) for argument in rule.get("args") or []]
        array, outcome = (Comparison * len(tests))(*tests), action(rule["action"], rule.get("errnoRet"))
        for name in rule["names"]:
            # Like runc, it passes over the calls that this libseccomp does not know.
            if (number := seccomp.seccomp_syscall_resolve_name(name.encode())) != -1:
                assert seccomp.seccomp_rule_add_array(rules, outcome, number, len(tests), array) == 0, name
    assert seccomp.seccomp_load(rules) == 0


def main(profile, uid, *command):
    with open("/proc/sys/kernel/cap_last_cap") as last:
        for capability in set(range(int(last.read()) + 1)) - set(CAPABILITIES.values()):
            assert ctypes.CDLL(None).prctl(PR_CAPBSET_DROP, ctypes.c_ulong(capability)) == 0
    with open(profile) as file:
        load(json.load(file))
    user = pwd.getpwuid(int(uid))
    os.setgroups([user.pw_gid])
    os.setgid(user.pw_gid)
    os.setuid(user.pw_uid)
    os.environ["HOME"] = user.pw_dir
    os.environ.pop("LC_CTYPE", None)  # Python set it for itself.
    os.execvp(command[0], command)


main(*sys.argv[1:])
