"""The kernel's small parsers, on input that the fuzzer found."""

HEADERS = r"""
from kernelgate_kernel.checkpoint import state
for line in b'\n', b'\xff\n', b'[]\n', b'{}\n', b'{"bytecode": 1}\n', b'[' * 100_000 + b'\n':
    try:
        state._read_header(line)
    except state.Refusal as refusal:
        print('damaged' in repr(vars(refusal)) + str(refusal))
"""

UV = r"""
import os
from kernelgate_kernel.packages import install
open('uv', 'w').write('#!/bin/sh\necho "no https://me:p@ss@host/simple for a@b"'); os.chmod('uv', 0o700)
install.find_uv = lambda: './uv'
print(install._run_uv([], [], quiet=True), end='')
"""

MAPPINGS = r"""
import mmap
from kernelgate_kernel import pages
file = open(b'odd\xff\r\r\x0cname', 'w+b'); file.truncate(1)
mapped = mmap.mmap(file.fileno(), 1)
known = len(pages.heap)
pages.gather_into_huge_pages()
len(pages.heap) > known
"""


def test_a_damaged_header_of_a_checkpoint_is_refused_in_words(session):
    assert session.run(HEADERS).stdout == "True\n" * 6


def test_no_part_of_a_password_is_left_in_what_uv_says(session):
    assert session.run(UV).stdout == "no https://host/simple for a@b\n"


def test_a_mapped_file_with_an_odd_name_does_not_upset_the_search_for_the_heap(session):
    assert session.value(MAPPINGS) == "True"
