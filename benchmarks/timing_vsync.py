"""Run Python with a simulated vsync, which no virtual display has: each buffer swap waits for a multiple of 1 / HZ.

python timing_vsync.py HZ SCRIPT [ARGUMENT...]
python timing_vsync.py HZ -c CODE [ARGUMENT...]
"""

import math
import runpy
import sys
import time

import pyglet
from pyglet.window.xlib import XlibWindow

refresh_hz = float(sys.argv[1])
swap_buffers = XlibWindow.flip


def swap_at_next_refresh(window):
    pyglet.gl.glFinish()  # A frame that is not ready misses its refresh.
    refresh_time = math.ceil(time.perf_counter() * refresh_hz) / refresh_hz
    time.sleep(max(0, refresh_time - time.perf_counter()))
    swap_buffers(window)


XlibWindow.flip = swap_at_next_refresh
if sys.argv[2] == "-c":
    code = sys.argv[3]
    sys.argv = ["cubeturn", *sys.argv[4:]]
    exec(code, {"__name__": "__main__"})
else:
    sys.argv = sys.argv[2:]
    runpy.run_path(sys.argv[0], run_name="__main__")
