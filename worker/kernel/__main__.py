"""Started by the worker as the template, or by a fork of it as a cold interpreter."""

import sys

from . import tasks, template

mode, preload = sys.argv[1], sys.argv[2:]
del sys.argv[1:]
if mode == "template":
    template.run(preload)
elif mode == "renewed":
    tasks.serve_renewed(plan_fd=int(preload[0]))
else:
    tasks.serve_cold(folder=preload[0])
