"""With this folder on PYTHONPATH, a new Python gets the stand-in card when, and only if, it imports nidaqmx."""

import os
import sys
from importlib.machinery import PathFinder
from pathlib import Path


class _AfterNidaqmx:
    def find_spec(self, name, path=None, target=None):
        if name != "nidaqmx":
            return None
        spec = PathFinder.find_spec(name, path)
        run_module = spec.loader.exec_module

        def run_and_plug_in(module):
            run_module(module)
            sys.path.append(str(Path(__file__).parents[2]))
            from standin.library import plug_in

            plug_in(os.environ["PORELOOP_STANDIN_CARD"])

        spec.loader.exec_module = run_and_plug_in
        return spec


if "PORELOOP_STANDIN_CARD" in os.environ:
    sys.meta_path.insert(0, _AfterNidaqmx())
