"""Gives each fork of the template random numbers of its own."""

import ctypes
import os
import random
import sys

_KEY_BYTES = 624 * 4  # With which the state of a Mersenne Twister begins.
_numpy_key: tuple[object, memoryview] | None = None  # And the generator whose memory that is.


def prepare() -> None:
    """numpy.random.seed() runs so much code that it would cost each session half a megabyte of copied pages."""
    global _numpy_key
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # This also forgets any normal variate that was drawn ahead.
        generator = numpy_random.mtrand._rand._bit_generator
        if type(generator) is numpy_random.MT19937:
            memory = (ctypes.c_char * _KEY_BYTES).from_address(generator.ctypes.state_address)
            if memory.raw == generator.state["state"]["key"].tobytes():
                _numpy_key = generator, memoryview(memory).cast("B")


def renew() -> None:
    random.seed()
    if _numpy_key:
        _numpy_key[1][:] = os.urandom(_KEY_BYTES)
    elif numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()
