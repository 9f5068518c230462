"""Whole processes."""

import subprocess
import sys
from importlib.resources import files

from benchmarks.timing import Ratios, agree, timed

GARDEN = str(files("doable.examples") / "garden.bif")
SCRIPT = f"""
import pyagrum as gum
print(gum.getPosterior(gum.loadBN({GARDEN!r}), evs={{"Lawn": "wet"}}, target="Rain")[1])
"""
PGMPY = f"""
from pgmpy.inference import VariableElimination
from pgmpy.readwrite import BIFReader
print(VariableElimination(BIFReader({GARDEN!r}).get_model()).query(["Rain"], {{"Lawn": "wet"}}).values[1])
"""


def python(*arguments):
    return timed(lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout, 1)


def run(options):
    table = Ratios("Whole processes", "peer")
    table.add("import, against pyAgrum", python("-c", "import doable")[1], python("-c", "import pyagrum")[1])
    printed, ours = python("-m", "doable", "ask", "P(Rain=yes | Lawn=wet)", GARDEN)
    for peer, script in (("pyAgrum", SCRIPT), ("pgmpy", PGMPY)):
        value, theirs = python("-c", script)
        agree(float(printed.splitlines()[0].split()[-1]), float(value.split()[-1]), 1e-6, peer)
        table.add(f"`doable ask` on a small network, against a {peer} script", ours, theirs)
